// kc.softmax of a tensor is a norm. That of a sparse matrix is left to the sparse family.
#include "ir/ops/core/reductions/norms.hpp"
#include "ir/ops/core/reductions/softmax.td.hpp"
#include "ir/ops/sparse/sparse.hpp"

namespace kernelc::ir {

mlir::LogicalResult SoftmaxOp::verify() {
  if (is_sparse(getX()) && getNanIfMasked()) return error_at(*this) << "nan_if_masked needs x to be a tensor";
  return is_sparse(getX()) ? verify_sparse_softmax(*this) : verify_norm(*this, getX(), {});
}

void SoftmaxOp::sizes(SizeRules& rules) { rules.result(getResult(), rules.of(getX())); }

void SoftmaxOp::widen(const Defaults& /*defaults*/) { widen_sparse_operands(*this); }

void SoftmaxOp::to_fused(FusedRewriter& rewriter) {
  if (is_tensor(getX())) norm_to_fused(rewriter, *this, NormKind::kSoftmax, 0, getX(), {}, getNanIfMasked());
}

}  // namespace kernelc::ir
