#include "ir/dialect/axis.hpp"
#include "ir/dialect/signature.hpp"
#include "ir/dialect/verifiers.hpp"
#include "ir/fusion/fused_rewriter.hpp"
#include "ir/ops/core/elementwise.td.hpp"
#include "ir/ops/core/indexing/iota.td.hpp"
#include "ir/ops/core/views/given_sizes.hpp"

namespace kernelc::ir {

mlir::LogicalResult IotaOp::verify() {
  if (getType().getElementType().isInteger(1)) return error_at(*this) << "it can't count in i1";
  return mlir::success(succeeded(verify_axis(*this, getAxis(), "the result", getResult())) &&
                       succeeded(verify_size_operands(*this, getSizes())));
}

void IotaOp::sizes(SizeRules& rules) { shape_as_given(rules, getResult(), getSizes()); }

// It is one line that is broadcast, so an op that can't compute coordinates has little to load.
void IotaOp::to_fused(FusedRewriter& rewriter) {
  const int64_t axis = axis_from_start(getAxis(), getResult());
  llvm::SmallVector<int64_t> declared(getType().getRank(), 1);
  declared[axis] = getType().getDimSize(axis);
  const mlir::RankedTensorType type = getType().clone(declared);
  FusedExpr expr;
  expr.store(0, expr.cast(element_of(getResult()), expr.index(axis)));
  const mlir::Value line =
      ElementwiseOp::create(rewriter.builder, getLoc(), mlir::TypeRange{type},
                            rewriter.sizes.values_for(type, rewriter.result_shape()), expr.text())
          .getResult(0);
  rewriter.replace(type == getType()
                       ? line
                       : rewriter.sizes.broadcast(rewriter.builder, line, getType(), rewriter.result_shape()));
}

}  // namespace kernelc::ir
