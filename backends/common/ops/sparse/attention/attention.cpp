#include "backends/common/ops/sparse/attention/attention.hpp"

namespace kernelc::backends {

SparseAttentionOp::SparseAttentionOp(const plugin::Op& op) : SparseAttention(op) {
  const kc_element sums = sum_type_of(element);
  scores = FusedExpr(op, "scores", {2, own_inputs, own_outputs, sums, true});
  require_types(types.k.element == element && types.v.element == element && scores.yielded == sums &&
                    (!has_lse || types.lse.element == sums),
                kName);
}

void SparseAttentionOp::check_shapes(const Launch& launch) const {
  const int64_t values[] = {launch.sizes.entries, launch.sizes.heads};
  require_shapes(scores.fits(launch, values) && (head_size == 0 || head_size == launch.sizes.d) &&
                     (value_size == 0 || value_size == launch.sizes.dv),
                 kName);
}

SparseAttentionGradOp::SparseAttentionGradOp(const plugin::Op& op) : SparseAttentionGrad(op) {
  for (const kc_operand_type& type :
       {types.k, types.v, types.out, types.out_grad, types.q_grad, types.k_grad, types.v_grad})
    require_types(type.element == element, kName);
  const kc_element sums = sum_type_of(element);
  require_types(types.lse.element == sums && has_bias == has_bias_grad &&
                    (!has_bias || (types.bias.element == sums && types.bias_grad.element == sums)),
                kName);
}

}  // namespace kernelc::backends
