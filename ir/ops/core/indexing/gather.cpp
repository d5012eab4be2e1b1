// kc.gather and kc.gather_elements.
#include <fmt/format.h>
#include <mlir/Dialect/Tensor/IR/Tensor.h>

#include "ir/dialect/axis.hpp"
#include "ir/dialect/verifiers.hpp"
#include "ir/fusion/indexed_expr.hpp"
#include "ir/lowering/lowering.hpp"
#include "ir/ops/core/indexing/gather.td.hpp"

namespace kernelc::ir {
namespace {

using mlir::Operation;
using mlir::Value;

const PlanOp kGather("gather", [](const LaunchView& launch) {
  return LaunchCost{.bytes = launch.bytes_within(launch.outputs.at(0).shape)};
});

constexpr std::string_view kBadIndex = "index {place} is out of range";

mlir::LogicalResult verify_gather(Operation* op, Value x, int64_t axis) {
  return mlir::success(succeeded(verify_axis(op, axis, "x", x)) && succeeded(verify_same_element(op, "x", x)));
}

// `index` is the element of the op's indices at these coordinates. A bad one is reported by its row-major place.
int checked(IndexedExpr& writer, Sizes& sizes, Operation* op, int index, llvm::ArrayRef<int> at, int64_t axis) {
  const int wide = writer.expr.cast(KC_ELEMENT_I64, index);
  const int size = writer.size(sizes.of(op->getOperand(0))[axis]);
  return writer.expr.check_index(wide, size, writer.linear(at, sizes.of(op->getOperand(1))),
                                 check_message(op, kBadIndex));
}

}  // namespace

// ---- kc.gather ----

mlir::LogicalResult GatherOp::verify() { return verify_gather(*this, getX(), getAxis()); }

void GatherOp::sizes(SizeRules& rules) {
  Shape shape = rules.of(getX());
  const Shape indices = rules.of(getIndices());
  const auto place = shape.erase(shape.begin() + axis_from_start(getAxis(), getX()));
  shape.insert(place, indices.begin(), indices.end());
  rules.result(getResult(), shape);
}

// A gather of rows that no op can take in stays as it is, since plugins of every version have a kernel for that.
void GatherOp::to_fused(FusedRewriter& rewriter) {
  const int64_t axis = axis_from_start(getAxis(), getX());
  const bool may_fuse = llvm::any_of(getResult().getUsers(), [](Operation* user) {
    return mlir::isa<FusibleOp>(user) && !mlir::isa<mlir::tensor::DimOp>(user);
  });
  if (axis == 0 && (!may_fuse || !rewriter.has_indexed_loads)) return;
  IndexedExpr writer(rewriter.sizes);
  std::vector<int> from = writer.indices(getType().getRank());
  const auto first = from.begin() + axis;
  const std::vector at(first, first + getIndices().getType().getRank());
  const int index = std::ssize(at) == getType().getRank() ? writer.operands.load(writer.expr, getIndices())
                                                          : writer.load_at(getIndices(), at);
  from.insert(from.erase(first, first + std::ssize(at)), checked(writer, rewriter.sizes, *this, index, at, axis));
  writer.replace(rewriter, *this, writer.load_at(getX(), from));
}

void GatherOp::lower(Lowerer& lowerer) {
  lowerer.builder.launch(kGather, {},
                         {.inputs = {lowerer.id(getX()), lowerer.id(getIndices())},
                          .outputs = {lowerer.id(getResult())},
                          .location = short_place_of(*this),
                          .counters = lowerer.counters(),
                          .bad_index = fmt::format("kc.gather: {}", kBadIndex)});
}

// ---- kc.gather_elements ----

mlir::LogicalResult GatherElementsOp::verify() {
  if (getIndices().getType().getRank() == getX().getType().getRank())
    return verify_gather(*this, getX(), getAxis());
  return error_at(*this) << "x and indices must have one rank: x is " << getX().getType() << " and indices is "
                         << getIndices().getType();
}

void GatherElementsOp::sizes(SizeRules& rules) {
  for (int64_t axis = 0; axis < getX().getType().getRank(); ++axis) {
    if (axis == axis_from_start(getAxis(), getX())) continue;
    rules.require(rules.of("indices", getIndices(), axis), Relation::kAtMost, rules.of("x", getX(), axis),
                  fmt::format("along axis {}, indices has size {{left}}, but x has only {{right}}", axis));
  }
  rules.result(getResult(), rules.of(getIndices()));
}

void GatherElementsOp::to_fused(FusedRewriter& rewriter) {
  const int64_t axis = axis_from_start(getAxis(), getX());
  IndexedExpr writer(rewriter.sizes);
  std::vector<int> from = writer.indices(getType().getRank());
  from[axis] = checked(writer, rewriter.sizes, *this, writer.operands.load(writer.expr, getIndices()), from, axis);
  writer.replace(rewriter, *this, writer.load_at(getX(), from));
}

}  // namespace kernelc::ir
