#include <fmt/format.h>

#include "ir/dialect/verifiers.hpp"
#include "ir/fusion/fused_rewriter.hpp"
#include "ir/lowering/lowering.hpp"
#include "ir/ops/core/broadcast.td.hpp"

namespace kernelc::ir {
namespace {

mlir::LogicalResult verify_broadcast(mlir::Operation* op, mlir::Value x, mlir::RankedTensorType target) {
  if (tensor_type(x).getRank() <= target.getRank()) return verify_same_element(op, "x", x);
  return error_at(op) << x.getType() << " can't be broadcast to the shape of " << target;
}

}  // namespace

// ---- kc.broadcast ----

mlir::LogicalResult BroadcastOp::verify() { return verify_broadcast(*this, getX(), getLike().getType()); }

void BroadcastOp::sizes(SizeRules& rules) {
  const Shape from = rules.of(getX());
  const Shape to = rules.result(getResult(), rules.of(getLike()));
  for (size_t axis = 0; axis < from.size(); ++axis) {
    rules.require(
        {from[axis], "x", getX()}, Relation::kEqualOrOne, {to[to.size() - from.size() + axis], "like", getLike()},
        fmt::format("along its axis {}, x has size {{left}}, which can't be broadcast to {{right}}", axis));
  }
}

void BroadcastOp::to_fused(FusedRewriter& rewriter) {
  rewriter.replace(rewriter.sizes.broadcast(rewriter.builder, getX(), getType(), rewriter.result_shape()));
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
