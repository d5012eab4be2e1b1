#include "backends/common/ops/attention/attention.hpp"

#include <algorithm>
#include <cmath>

namespace kernelc::backends {

AttentionOp::AttentionOp(const plugin::Op& op) : Attention(op) {
  const bool is_scaled = scaling != Scaling::kNone;
  const bool keys_fit = fp8_cache ? is_fp8(types.k.element) && bytes_of(element) == 2 : types.k.element == element;
  require_types(keys_fit && types.v.element == types.k.element && is_fp8(element) == is_scaled, kName);
  for (const kc_operand_type& scales : {types.q_scales, types.k_scales, types.v_scales})
    require_types(!is_scaled || scales.element == scale_type_of(scaling), kName);
}

double AttentionOp::scale_for(int64_t d) const {
  return scale.value_or(1 / std::sqrt(static_cast<double>(std::max<int64_t>(d, 1))));
}

int64_t AttentionOp::block() const {
  if (scaling == Scaling::kMxfp8) return numerics::kMxBlock;
  return scaling == Scaling::kBlock ? numerics::kScaleBlock : 0;
}

void AttentionOp::check_shapes(const Launch& launch) const {
  const Launch::Sizes& sizes = launch.sizes;
  require_shapes(sizes.key_heads > 0 && sizes.heads % sizes.key_heads == 0 &&
                     std::max(sizes.d, sizes.dv) <= kLargestHead && (head_size == 0 || head_size == sizes.d) &&
                     (value_size == 0 || value_size == sizes.dv),
                 kName);
  if (scaling == Scaling::kNone) return;
  const int64_t one = scaling == Scaling::kTensor ? 0 : 1;
  const int64_t along_d[] = {one, one, one, block()};
  const int64_t along_keys[] = {one, one, block(), one};
  require_shapes(has_blocks_of(*launch.q_scales, shape_of(launch.q), along_d) &&
                     has_blocks_of(*launch.k_scales, shape_of(launch.k), along_d) &&
                     has_blocks_of(*launch.v_scales, shape_of(launch.v), along_keys),
                 kName);
}

}  // namespace kernelc::backends
