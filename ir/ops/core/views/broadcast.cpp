#include <fmt/format.h>

#include "ir/dialect/verifiers.hpp"
#include "ir/fusion/fused_rewriter.hpp"
#include "ir/lowering/lowering.hpp"
#include "ir/ops/core/views/broadcast.td.hpp"
#include "ir/ops/core/views/given_sizes.hpp"

namespace kernelc::ir {
namespace {

mlir::LogicalResult verify_broadcast(mlir::Operation* op, mlir::Value x, mlir::RankedTensorType target) {
  if (tensor_type(x).getRank() <= target.getRank()) return verify_same_element(op, "x", x);
  return error_at(op) << x.getType() << " can't be broadcast to the shape of " << target;
}

}  // namespace

// ---- kc.broadcast ----

mlir::Value BroadcastOp::like() {
  return getShape().size() == 1 && is_tensor(getShape()[0]) ? getShape()[0] : nullptr;
}

mlir::LogicalResult BroadcastOp::verify() {
  if (!like() && llvm::any_of(getShape(), is_tensor))
    return error_at(*this) << "the shape must be given by one tensor, or by index operands alone";
  if (!like() && failed(verify_size_operands(*this, getShape()))) return mlir::failure();
  if (is_tensor(getX())) return verify_broadcast(*this, getX(), like() ? tensor_type(like()) : getType());
  if (getX().getType() == getType().getElementType()) return mlir::success();
  return error_at(*this) << "x must be a tensor or a number of the result's element type, not " << getX().getType();
}

void BroadcastOp::sizes(SizeRules& rules) {
  const Shape from = is_tensor(getX()) ? rules.of(getX()) : Shape{};
  const Shape to =
      like() ? rules.result(getResult(), rules.of(like())) : shape_as_given(rules, getResult(), getShape());
  for (size_t axis = 0; axis < from.size(); ++axis) {
    rules.require(
        {from[axis], "x", getX()}, Relation::kEqualOrOne,
        {to[to.size() - from.size() + axis], like() ? "like" : "the result", like() ? like() : getResult()},
        fmt::format("along its axis {}, x has size {{left}}, which can't be broadcast to {{right}}", axis));
  }
}

void BroadcastOp::to_fused(FusedRewriter& rewriter) {
  const mlir::Value x = is_tensor(getX()) ? getX() : rewriter.as_tensor(getX());
  rewriter.replace(rewriter.sizes.broadcast(rewriter.builder, x, getType(), rewriter.result_shape()));
}

// ---- kcl.broadcast_to ----

mlir::LogicalResult BroadcastToOp::verify() {
  return mlir::success(succeeded(verify_broadcast(*this, getX(), getType())) &&
                       succeeded(verify_size_operands(*this, getSizes())));
}

void BroadcastToOp::sizes(SizeRules& rules) {
  rules.result(getResult(), rules.from_operands(getType(), getSizes()));
}

mlir::Value BroadcastToOp::viewed() { return getX(); }

void BroadcastToOp::lower(Lowerer& lowerer) {
  lowerer.bind(getResult(), lowerer.builder.broadcast(lowerer.id(getX()), lowerer.result_shape(getResult())));
}

}  // namespace kernelc::ir
