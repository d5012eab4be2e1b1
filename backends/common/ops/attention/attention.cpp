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
  require(!has_key_offsets || !has_page_table, kName, "its keys are both packed and paged");
  require(!is_scaled || !(has_query_offsets || has_key_offsets || has_page_table), kName,
          "it has a recipe, and packed sequences or pages");
  if (!op.has("scores")) {
    require(std::ssize(op.inputs()) == own_inputs, kName, "it has inputs for a fused expression, and no `scores`");
    return;
  }
  scores = FusedExpr(op, "scores", {4, own_inputs, own_outputs, KC_ELEMENT_F32, true});
  require_types(scores->yielded == KC_ELEMENT_F32, kName);
  require(!scores->has(Opcode::kLoadAt) && !scores->has(Opcode::kCheckIndex), kName,
          "its `scores` has a `load_at` or a `check_index`");
}

int64_t AttentionOp::count_sequences(const Launch& launch) {
  return launch.query_offsets == nullptr ? launch.sizes.batch : launch.query_offsets->shape[0] - 1;
}

int64_t AttentionOp::key_places(const Launch& launch) {
  if (launch.page_table == nullptr) return launch.sizes.keys;
  int64_t places = 0;
  require_shapes(!__builtin_mul_overflow(launch.page_table->shape[1], launch.sizes.keys, &places), kName);
  return places;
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
  const int64_t count = count_sequences(launch);
  const auto lists = [](const kc_operand* given, int64_t size) {
    return given == nullptr || given->shape[0] == size;
  };
  require_shapes(count >= 0 && lists(launch.lengths, count) && lists(launch.query_lengths, count) &&
                     lists(launch.key_offsets, count + 1) && lists(launch.page_table, count) &&
                     (!has_query_offsets || sizes.batch == 1) &&
                     (has_page_table || sizes.key_batch == (has_key_offsets ? 1 : count)),
                 kName);
  const int64_t range[] = {sizes.batch, sizes.heads, sizes.queries, key_places(launch)};
  require_shapes((!has_bias || has_shape(*launch.bias, range)) && (!scores || scores->fits(launch, range)), kName);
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
