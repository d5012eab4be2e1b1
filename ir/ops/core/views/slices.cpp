// tensor.extract_slice and tensor.insert_slice.
#include <fmt/format.h>
#include <mlir/Dialect/Tensor/IR/Tensor.h>

#include "ir/interfaces/external_models.hpp"
#include "ir/lowering/lowering.hpp"

namespace kernelc::ir {
namespace {

// The part that a slice op names. `integer` gives the expression of an offset, a size or a stride.
template <class Slice>
plan::Part part_named_by(Slice op, llvm::function_ref<plan::Expression(mlir::OpFoldResult)> integer) {
  const auto integers = [&](llvm::ArrayRef<mlir::OpFoldResult> values) {
    Shape all;
    for (const mlir::OpFoldResult value : values) all.push_back(integer(value));
    return all;
  };
  return {.offsets = integers(op.getMixedOffsets()),
          .sizes = integers(op.getMixedSizes()),
          .steps = integers(op.getMixedStrides())};
}

// Requires that the slice lies within the tensor. Returns its shape, without the axes that the op drops.
template <class Slice>
Shape require_within(SizeRules& rules, Slice op, mlir::Value tensor) {
  const plan::Part part = part_named_by(op, [&](mlir::OpFoldResult value) { return rules.integer(value); });
  const llvm::SmallBitVector dropped = op.getDroppedDims();
  const Shape extents = rules.of(tensor);
  Shape kept;
  for (size_t axis = 0; axis < extents.size(); ++axis) {
    for (plan::Require& rule :
         slice_rules(axis, part.offsets[axis], part.sizes[axis], part.steps[axis], extents[axis]))
      rules.require(rule.left, rule.relation, rule.right, std::move(rule.message));
    if (!dropped[axis]) kept.push_back(part.sizes[axis]);
  }
  return kept;
}

template <class Slice>
plan::ValueId view_of_slice(Lowerer& lowerer, Slice op, plan::ValueId tensor) {
  const plan::Part part = part_named_by(op, [&](mlir::OpFoldResult value) { return lowerer.integer(op, value); });
  const llvm::SmallBitVector dropped = op.getDroppedDims();
  std::vector<int32_t> kept;
  for (int32_t axis = 0; axis < std::ssize(part.sizes); ++axis) {
    if (!dropped[axis]) kept.push_back(axis);
  }
  const plan::ValueId value = lowerer.builder.part(tensor, part.offsets, part.sizes, part.steps);
  return dropped.none() ? value : lowerer.builder.view(value, std::move(kept));
}

template <class Slice>
plan::Attributes describe_slice(Slice slice) {
  const auto written = [](std::vector<int64_t> values) {
    std::ranges::replace(values, mlir::ShapedType::kDynamic, plan::kDynamic);
    return values;
  };
  std::vector<int64_t> dropped;
  const llvm::SmallBitVector axes = slice.getDroppedDims();
  for (const unsigned axis : axes.set_bits()) dropped.push_back(axis);
  return {{"offsets", written(slice.getStaticOffsets())},
          {"sizes", written(slice.getStaticSizes())},
          {"strides", written(slice.getStaticStrides())},
          {"dropped", dropped}};
}

struct ExtractSlice : mlir::tensor::ExtractSliceOp {
  using ExtractSliceOp::ExtractSliceOp;

  void sizes(SizeRules& rules) { rules.result(getResult(), require_within(rules, *this, getSource())); }
  plan::Attributes describe() { return describe_slice(*this); }
  mlir::Value viewed() { return getSource(); }
  void lower(Lowerer& lowerer) {
    lowerer.bind(getResult(), view_of_slice(lowerer, *this, lowerer.id(getSource())));
  }
};

struct InsertSlice : mlir::tensor::InsertSliceOp {
  using InsertSliceOp::InsertSliceOp;

  void sizes(SizeRules& rules) {
    const Shape slice = require_within(rules, *this, getDest());
    const Shape source = rules.of(getSource());
    for (size_t axis = 0; axis < slice.size(); ++axis) {
      rules.require(
          source[axis], Relation::kEqual, slice[axis],
          fmt::format("along its axis {}, the source has size {{left}}, but the slice has {{right}}", axis));
    }
    rules.result(getResult(), rules.of(getDest()));
  }

  plan::Attributes describe() { return describe_slice(*this); }
  mlir::Value updated() { return getDest(); }

  void lower(Lowerer& lowerer) {
    FunctionBuilder& builder = lowerer.builder;
    const std::string place = short_place_of(*this);
    const plan::ValueId destination = lowerer.id(getDest());
    plan::ValueId source = lowerer.id(getSource());
    // This lets a tensor's own elements be moved within it in place.
    if (builder.owner(source) == builder.owner(destination))
      source = builder.copy(source, builder.declare_like(source), place);
    const plan::ValueId result = builder.copy(destination, lowerer.id(getResult()), place);
    builder.copy(source, view_of_slice(lowerer, *this, result), place);
  }
};

const Registration<ModelLoader> kSliceModels(attach_models<ExtractSlice, InsertSlice>);

}  // namespace
}  // namespace kernelc::ir
