#include "backends/cpu/ops/attention/head_group.hpp"

#include <algorithm>
#include <cmath>

namespace kernelc::cpu {
namespace {

numerics::AttentionMask<int64_t> mask_of(const backends::AttentionOp& op,
                                         const backends::AttentionOp::Launch& launch, int64_t batch) {
  const auto length = [&](const kc_operand* lengths, int64_t most) {
    if (lengths == nullptr) return most;
    return std::clamp<int64_t>(static_cast<const int32_t*>(lengths->data)[batch * lengths->strides[0]], 0, most);
  };
  return numerics::AttentionMask<int64_t>::of(length(launch.lengths, launch.sizes.keys),
                                              length(launch.query_lengths, launch.sizes.queries), op.has_lengths,
                                              op.causal);
}

Plane scale_of_one() {
  static constexpr float kOne = 1;
  Plane plane;
  plane.data = reinterpret_cast<const char*>(&kOne);
  plane.element = KC_ELEMENT_F32;
  return plane;
}

bool has_finite_sum(const float* values, int64_t count) {
  float sum = 0;
#pragma omp simd reduction(+ : sum)
  for (int64_t i = 0; i < count; ++i) sum += values[i];
  return std::isfinite(sum);
}

}  // namespace

AttentionBuffers::AttentionBuffers(FloatArena& arena, int64_t rows, int64_t keys, int64_t head_size,
                                   int64_t value_size)
    : table(arena.take(ScaleTable::kFloats)),
      queries(arena.take_rows(rows, kLeftStride)),
      scores(arena.take_rows(kRowUnit, kLeftStride)) {
  const int64_t packed_keys = rows > kThinRows ? round_up(lesser(keys, kTileK), kColumnUnit) : 0;
  key_panels = arena.take(packed_keys * head_size);
  value_panels = arena.take(packed_keys * round_up(value_size, kColumnUnit));
}

HeadGroup::HeadGroup(const Machine& machine, const backends::AttentionOp& op,
                     const backends::AttentionOp::Launch& launch, int64_t batch, int64_t key_head)
    : kernels_(product_kernels(machine)),
      softmax_(attention_kernels(machine)),
      op_(op),
      launch_(launch),
      batch_(batch),
      heads_(launch.sizes.heads / launch.sizes.key_heads),
      first_head_(key_head * heads_),
      queries_(launch.sizes.queries),
      mask_(mask_of(op, launch, batch)),
      keys_(head_operand(launch.k, launch.k_scales, key_head)),
      values_(head_operand(launch.v, launch.v_scales, key_head, true)) {}

GemmOperand HeadGroup::head_operand(const kc_operand& x, const kc_operand* scales, int64_t head,
                                    bool is_transposed) const {
  const auto plane_of = [&](const kc_operand& tensor, bool is_shared) {
    const Plane plane(tensor, is_shared ? 0 : batch_ * tensor.strides[0] + head * tensor.strides[1]);
    return is_transposed ? plane.transposed() : plane;
  };
  GemmOperand operand{plane_of(x, false), x.shape[is_transposed ? 3 : 2], x.shape[is_transposed ? 2 : 3]};
  // The kernels want a scale with FP8. Those of a cache are applied to the scores and the weights instead.
  if (op_.fp8_cache && backends::is_fp8(x.element)) operand.scales = scale_of_one();
  if (op_.scaling == backends::Scaling::kNone) return operand;
  const bool has_one_scale = op_.block() == 0;
  operand.scales = plane_of(*scales, has_one_scale);
  operand.block_rows = has_one_scale ? 0 : 1;
  operand.block_k = op_.block();
  return operand;
}

void HeadGroup::scale_by_keys(const kc_operand& scales, const Interval& keys, float* row) const {
  const float* of_head = static_cast<const float*>(scales.data) + batch_ * scales.strides[0] +
                         first_head_ / heads_ * scales.strides[1];
  for (int64_t key = keys.first; key < keys.end; ++key) *row++ *= of_head[key * scales.strides[2]];
}

Interval HeadGroup::keys_of_row(int64_t row) const {
  const auto [first, end] = mask_.seen_by(query_of(row), op_.causal, op_.window);
  return {first, end};
}

Interval HeadGroup::keys_seen(const Interval& rows) const {
  const int64_t real_end = lesser(rows.end, mask_.queries * heads_);
  if (real_end <= rows.first) return {0, 0};
  return {round_down(keys_of_row(rows.first).first, kColumnUnit), keys_of_row(real_end - 1).end};
}

void HeadGroup::attend(const Interval& rows, const Interval& keys, AttentionBuffers& buffers,
                       const Attended& to) const {
  std::fill_n(to.running, rows.size(), Running{-INFINITY, 0});
  clear_rows(to.sums, 0, round_up(rows.size(), kRowUnit), round_up(values_.rows, kColumnUnit));
  load_queries(rows, buffers);
  // The packed keys and values take at most 256 KiB, so that they stay in the second cache.
  const int64_t block = keys_.size_k + values_.rows <= kTileK ? kTileK : kTileK / 2;
  for (int64_t first = round_down(keys.first, block); greater(first, keys.first) < keys.end; first += block) {
    const Interval part{greater(first, keys.first), lesser(first + block, keys.end)};
    if (heads_ * queries_ <= kThinRows) {
      add_streamed(rows, part, buffers.queries, buffers, to);
    } else {
      add_packed(rows, part, buffers, to);
    }
  }
  if (op_.causal || op_.window > 0) retry_if_not_finite(rows, keys, buffers, to);
}

// A hidden row of v is multiplied by a weight of 0, which passes a NaN or an infinity on. So a row whose sums are
// not finite is made again alone, from only the keys that it sees.
void HeadGroup::retry_if_not_finite(const Interval& rows, const Interval& keys, AttentionBuffers& buffers,
                                    const Attended& to) const {
  for (int64_t i = 0; i < rows.size(); ++i) {
    // A NaN in the total is the row's own.
    if (std::isnan(to.running[i].total) || has_finite_sum(to.sums[i], values_.rows)) continue;
    to.running[i] = {-INFINITY, 0};
    clear_rows(to.sums, i, i + 1, round_up(values_.rows, kColumnUnit));
    const Interval seen = keys_of_row(rows.first + i);
    const int64_t end = lesser(seen.end, keys.end);
    for (int64_t first = greater(seen.first, keys.first); first < end;) {
      // A part that starts within a run of scales must end with it.
      const int64_t next = first % kColumnUnit == 0 ? first + kTileK : round_up(first, kColumnUnit);
      add_streamed({rows.first + i, rows.first + i + 1}, {first, lesser(next, end)}, buffers.queries.from(i, 0),
                   buffers, to.from(i));
      first = next;
    }
  }
}

void HeadGroup::load_queries(const Interval& rows, AttentionBuffers& buffers) const {
  const auto scale = static_cast<float>(op_.scale_for(keys_.size_k));
  for (int64_t i = 0; i < rows.size(); ++i) {
    const GemmOperand query =
        head_operand(launch_.q, launch_.q_scales, head_of(rows.first + i)).row_block(query_of(rows.first + i), 1);
    kernels_.widen(buffers.table.piece_of(query), buffers.queries.from(i, 0));
    for (float& x : std::span(buffers.queries[i], keys_.size_k)) x *= scale;
  }
  clear_rows(buffers.queries, rows.size(), round_up(rows.size(), kRowUnit), kLeftStride);
}

void HeadGroup::weigh(const Interval& rows, const Interval& keys, const FloatRows& scores, Running* running,
                      const FloatRows& sums) const {
  for (int64_t i = 0; i < rows.size(); ++i) {
    const Interval seen = keys_of_row(rows.first + i).within(keys);
    const Interval own{keys.first + seen.first, keys.first + seen.end};
    if (op_.fp8_cache) scale_by_keys(*launch_.k_row_scales, own, scores[i] + seen.first);
    softmax_.weigh({scores[i], round_up(keys.size(), kColumnUnit), seen.first, seen.end,
                    op_.scaling != backends::Scaling::kNone, sums[i], values_.rows},
                   running[i]);
    if (op_.fp8_cache) scale_by_keys(*launch_.v_row_scales, own, scores[i] + seen.first);
  }
}

void HeadGroup::add_streamed(const Interval& rows, const Interval& keys, const FloatRows& queries,
                             AttentionBuffers& buffers, const Attended& to) const {
  clear_rows(buffers.scores, 0, rows.size(), kTileK);
  kernels_.add_thin(queries, rows.size(), buffers.table.piece_of(keys_.row_block(keys.first, keys.size())),
                    buffers.scores);
  weigh(rows, keys, buffers.scores, to.running, to.sums);
  kernels_.add_thin(buffers.scores, rows.size(),
                    buffers.table.piece_of(values_.term_block(keys.first, keys.size())), to.sums);
}

// A strip's scores never leave the first cache, and it skips the keys that none of its rows sees.
void HeadGroup::add_packed(const Interval& rows, const Interval& keys, AttentionBuffers& buffers,
                           const Attended& to) const {
  const int64_t d = keys_.size_k;
  const int64_t width = kernels_.tile_columns;
  kernels_.pack(buffers.table.piece_of(keys_.row_block(keys.first, keys.size())), buffers.key_panels);
  kernels_.pack(buffers.table.piece_of(values_.term_block(keys.first, keys.size())), buffers.value_panels);
  for (int64_t i = 0; i < rows.size(); i += kRowUnit) {
    const Interval strip{rows.first + i, lesser(rows.first + i + kRowUnit, rows.end)};
    const Interval seen = keys_seen(strip).within(keys);
    if (seen.size() == 0) continue;
    kernels_.multiply({buffers.queries[i], buffers.key_panels + seen.first * d, d * width, strip.size(),
                       seen.size(), d, false, false, buffers.scores});
    weigh(strip, {keys.first + seen.first, keys.first + seen.end}, buffers.scores, to.running + i,
          to.sums.from(i, 0));
    kernels_.multiply({buffers.scores.data, buffers.value_panels + seen.first * width, keys.size() * width,
                       strip.size(), values_.rows, seen.size(), true, false, to.sums.from(i, 0)});
  }
}

}  // namespace kernelc::cpu
