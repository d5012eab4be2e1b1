// The ops `sparse.attention` and `sparse.attention_grad`.
#pragma once

#include "backends/common/fusion/fused_expr.hpp"
#include "backends/common/method.hpp"
#include "plan/ops/sparse/attention/attention.gen.hpp"

namespace kernelc::backends {

struct SparseAttentionOp : ops::SparseAttention {
  explicit SparseAttentionOp(const plugin::Op& op);
  void check_shapes(const Launch& launch) const;

  kc_element element = types.q.element;  // of k and v too
  FusedExpr scores;
};

struct SparseAttentionGradOp : ops::SparseAttentionGrad {
  explicit SparseAttentionGradOp(const plugin::Op& op);

  kc_element element = types.q.element;  // of k, v, out and the gradients too
};

}  // namespace kernelc::backends
