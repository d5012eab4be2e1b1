// Lowers the ops that only move elements: views, slices, joins and gather.
#include <fmt/format.h>
#include <mlir/Dialect/Tensor/IR/Tensor.h>

#include "ir/lowering/lowering.hpp"
#include "ir/ops/core/tensor_ops.hpp"

namespace kernelc::codegen {
namespace {

using mlir::Operation;
using plan::Expression;
using plan::ValueId;
using Relation = plan::Require::Relation;

void emit_transpose(Lowerer& lowerer, Operation* op) {
  const std::vector<int64_t> axes = mlir::cast<ir::TransposeOp>(op).axes();
  const ValueId view = lowerer.builder.view(lowerer.id(op->getOperand(0)), {axes.begin(), axes.end()});
  lowerer.builder.set_shape(view, lowerer.as_declared(op, lowerer.builder.shape(view)));
  lowerer.bind(op->getResult(0), view);
}

plan::Attributes describe_transpose(Operation* op) { return {{"perm", mlir::cast<ir::TransposeOp>(op).axes()}}; }

Shape target_of(const Lowerer& lowerer, Operation* op) {
  return lowerer.shape_from(op, ir::tensor_type(op->getResult(0)), op->getOperands().drop_front());
}

void emit_broadcast(Lowerer& lowerer, Operation* op) {
  lowerer.bind(op->getResult(0), lowerer.builder.broadcast(lowerer.id(op->getOperand(0)), target_of(lowerer, op)));
}

void emit_reshape(Lowerer& lowerer, Operation* op) {
  lowerer.bind(op->getResult(0),
               lowerer.builder.reshape(lowerer.id(op->getOperand(0)), target_of(lowerer, op), short_place_of(op)));
}

// ---- Slices ----

void require_within(Lowerer& lowerer, Operation* op, size_t axis, const plan::Part& part,
                    const Expression& extent) {
  for (plan::Require& rule :
       ir::slice_rules(axis, part.offsets[axis], part.sizes[axis], part.steps[axis], extent)) {
    rule.message = fmt::format("{}: {}", op->getName().getStringRef().str(), rule.message);
    lowerer.require(op, std::move(rule));
  }
}

// The part of `whole` that a slice op names, without the axes that the op drops.
template <class Slice>
ValueId part_of(Lowerer& lowerer, Slice op, ValueId whole) {
  const auto integers = [&](llvm::ArrayRef<mlir::OpFoldResult> values) {
    Shape all;
    for (const mlir::OpFoldResult value : values) all.push_back(lowerer.integer(op, value));
    return all;
  };
  const plan::Part part{.offsets = integers(op.getMixedOffsets()),
                        .sizes = integers(op.getMixedSizes()),
                        .steps = integers(op.getMixedStrides())};
  const llvm::SmallBitVector dropped = op.getDroppedDims();
  std::vector<int32_t> kept;
  for (int32_t axis = 0; axis < std::ssize(part.sizes); ++axis) {
    require_within(lowerer, op, axis, part, lowerer.builder.shape(whole)[axis]);
    if (!dropped[axis]) kept.push_back(axis);
  }
  const ValueId value = lowerer.builder.part(whole, part.offsets, part.sizes, part.steps);
  return dropped.none() ? value : lowerer.builder.view(value, std::move(kept));
}

void emit_extract_slice(Lowerer& lowerer, Operation* op) {
  auto slice = mlir::cast<mlir::tensor::ExtractSliceOp>(op);
  lowerer.bind(slice, part_of(lowerer, slice, lowerer.id(slice.getSource())));
}

Shape shape_of_destination(Lowerer& lowerer, Operation* op) { return lowerer.shape(op->getOperand(1)); }

void emit_insert_slice(Lowerer& lowerer, Operation* op) {
  FunctionBuilder& builder = lowerer.builder;
  auto slice = mlir::cast<mlir::tensor::InsertSliceOp>(op);
  const std::string place = short_place_of(op);
  const ValueId destination = lowerer.id(slice.getDest());
  ValueId source = lowerer.id(slice.getSource());
  // This lets a tensor's own elements be moved within it in place.
  if (builder.owner(source) == builder.owner(destination))
    source = builder.copy(source, builder.declare_like(source), place);
  const ValueId part = part_of(lowerer, slice, builder.copy(destination, lowerer.id(slice), place));
  for (size_t axis = 0; axis < builder.shape(part).size(); ++axis) {
    lowerer.require(op,
                    {builder.shape(source)[axis], builder.shape(part)[axis],
                     fmt::format("tensor.insert_slice: along its axis {}, the source has size {{left}}, but the "
                                 "slice has {{right}}",
                                 axis)});
  }
  builder.copy(source, part, place);
}

template <class Slice>
plan::Attributes describe_slice(Operation* op) {
  const auto written = [](std::vector<int64_t> values) {
    std::ranges::replace(values, mlir::ShapedType::kDynamic, plan::kDynamic);
    return values;
  };
  auto slice = mlir::cast<Slice>(op);
  std::vector<int64_t> dropped;
  const llvm::SmallBitVector axes = slice.getDroppedDims();
  for (const unsigned axis : axes.set_bits()) dropped.push_back(axis);
  return {{"offsets", written(slice.getStaticOffsets())},
          {"sizes", written(slice.getStaticSizes())},
          {"strides", written(slice.getStaticStrides())},
          {"dropped", dropped}};
}

// ---- Joins and gather ----

int32_t joined_axis(Operation* op) { return static_cast<int32_t>(mlir::cast<mlir::tensor::ConcatOp>(op).getDim()); }

Shape shape_of_concat(Lowerer& lowerer, Operation* op) {
  Shape shape = lowerer.shape(op->getOperand(0));
  for (unsigned operand = 1; operand < op->getNumOperands(); ++operand) {
    for (const auto [axis, size] : llvm::enumerate(lowerer.shape(op->getOperand(operand)))) {
      if (std::cmp_equal(axis, joined_axis(op))) {
        shape[axis] = ir::sum(shape[axis], size);
        lowerer.require(op, {shape[axis],
                             ir::whole(ir::kMostElements),
                             "tensor.concat: its size reaches {left}, and no tensor can have so many elements",
                             {},
                             Relation::kAtMost});
        continue;
      }
      lowerer.require(op,
                      {shape[axis], size,
                       fmt::format("tensor.concat: along axis {}, operand 0 has size {{left}}, but operand {} has "
                                   "{{right}}",
                                   axis, operand)});
    }
  }
  return lowerer.as_declared(op, std::move(shape));
}

void emit_concat(Lowerer& lowerer, Operation* op) {
  Shape sizes;
  for (const mlir::Value operand : op->getOperands()) sizes.push_back(lowerer.shape(operand)[joined_axis(op)]);
  const std::vector<ValueId> pieces = lowerer.builder.pieces(lowerer.id(op->getResult(0)), joined_axis(op), sizes);
  for (const auto [operand, piece] : llvm::zip(op->getOperands(), pieces))
    lowerer.builder.copy(lowerer.id(operand), piece, short_place_of(op));
}

plan::Attributes describe_concat(Operation* op) { return {{"dim", int64_t{joined_axis(op)}}}; }

Shape shape_of_gather(Lowerer& lowerer, Operation* op) {
  Shape shape = lowerer.shape(op->getOperand(1));
  llvm::append_range(shape, llvm::drop_begin(lowerer.shape(op->getOperand(0))));
  return lowerer.as_declared(op, std::move(shape));
}

const ir::PlanOp kGather("gather", ir::memory_bound);

void emit_gather(Lowerer& lowerer, Operation* op) {
  lowerer.builder.launch(kGather, {},
                         {.inputs = lowerer.ids(op->getOperands()),
                          .outputs = lowerer.ids(op->getResults()),
                          .location = short_place_of(op),
                          .counters = lowerer.counters(),
                          .bad_index = "kc.gather: index {place} is out of range"});
}

constexpr auto kViewLowerings = std::to_array<Lowering>({
    {"kc.transpose", emit_transpose, nullptr, nullptr, describe_transpose},
    {"kc.broadcast", nullptr, nullptr, nullptr, no_attributes},
    {"kc.broadcast_to", emit_broadcast},
    {"kc.reshape", nullptr, nullptr, nullptr, no_attributes},
    {"kc.reshape_to", emit_reshape},
    {"kc.gather", emit_gather, shape_of_gather, nullptr, no_attributes},
    {"tensor.cast", nullptr, nullptr, nullptr, no_attributes},
    {"tensor.concat", emit_concat, shape_of_concat, nullptr, describe_concat},
    {"tensor.extract_slice", emit_extract_slice, nullptr, nullptr, describe_slice<mlir::tensor::ExtractSliceOp>},
    {"tensor.insert_slice", emit_insert_slice, shape_of_destination, nullptr,
     describe_slice<mlir::tensor::InsertSliceOp>},
});

}  // namespace

std::span<const Lowering> view_lowerings() { return kViewLowerings; }

}  // namespace kernelc::codegen
