#include "backends/cpu/head_group.hpp"

#include <algorithm>
#include <cmath>

namespace kernelc::cpu {
namespace {

constexpr int kQuery = 0;
constexpr int kKey = 1;
constexpr int kValue = 2;

int64_t length_of(const backends::AttentionOp& op, const kc_launch& launch, int64_t batch) {
  const int64_t keys = launch.inputs[kKey]->shape[2];
  if (!op.lengths_input) return keys;
  const kc_operand& lengths = *launch.inputs[*op.lengths_input];
  return std::clamp<int64_t>(static_cast<const int32_t*>(lengths.data)[batch * lengths.strides[0]], 0, keys);
}

}  // namespace

AttentionBuffers::AttentionBuffers(FloatArena& arena, int64_t rows, int64_t keys, int64_t head_size,
                                   int64_t value_size)
    : table(arena.take(ScaleTable::kFloats)),
      queries(arena.take_rows(rows, kLeftStride)),
      scores(arena.take_rows(kRowUnit, kLeftStride)) {
  const int64_t packed_keys = rows > kThinRows ? round_up(lesser(keys, kTileTerms), kColumnUnit) : 0;
  key_panels = arena.take(packed_keys * head_size);
  value_panels = arena.take(packed_keys * round_up(value_size, kColumnUnit));
}

HeadGroup::HeadGroup(const ProductKernels& kernels, const backends::AttentionOp& op, const kc_launch& launch,
                     int64_t batch, int64_t key_head)
    : kernels_(kernels),
      op_(op),
      launch_(launch),
      batch_(batch),
      heads_(launch.inputs[kQuery]->shape[1] / launch.inputs[kKey]->shape[1]),
      first_head_(key_head * heads_),
      queries_(launch.inputs[kQuery]->shape[2]),
      length_(length_of(op, launch, batch)),
      keys_(factor_of(kKey, key_head)),
      values_(factor_of(kValue, key_head)) {}

Factor HeadGroup::factor_of(int input, int64_t head) const {
  const auto plane_of = [&](const kc_operand& x, bool is_shared) {
    const Plane plane(x, is_shared ? 0 : batch_ * x.strides[0] + head * x.strides[1]);
    return input == kValue ? plane.transposed() : plane;
  };
  const kc_operand& x = *launch_.inputs[input];
  Factor factor{plane_of(x, false), x.shape[input == kValue ? 3 : 2], x.shape[input == kValue ? 2 : 3]};
  if (op_.scaling == backends::Scaling::kNone) return factor;
  const bool has_one_scale = op_.block() == 0;
  factor.scales = plane_of(*launch_.inputs[backends::AttentionOp::kFirstScales + input], has_one_scale);
  factor.block_rows = has_one_scale ? 0 : 1;
  factor.block_terms = op_.block();
  return factor;
}

// Both ends rise with the row.
Interval HeadGroup::keys_of_row(int64_t row) const {
  const int64_t after_own = greater<int64_t>(query_of(row) + 1 + length_ - queries_, 0);
  return {op_.window > 0 ? greater<int64_t>(after_own - op_.window, 0) : 0, op_.causal ? after_own : length_};
}

Interval HeadGroup::keys_seen(const Interval& rows) const {
  return {round_down(keys_of_row(rows.first).first, kColumnUnit), keys_of_row(rows.end - 1).end};
}

void HeadGroup::attend(const Interval& rows, const Interval& keys, AttentionBuffers& buffers,
                       const Attended& to) const {
  std::fill_n(to.running, rows.size(), Running{-INFINITY, 0});
  clear_rows(to.sums, 0, round_up(rows.size(), kRowUnit), round_up(values_.rows, kColumnUnit));
  load_queries(rows, buffers);
  // The packed keys and values take at most 256 KiB, so that they stay in the second cache.
  const int64_t block = keys_.terms + values_.rows <= kTileTerms ? kTileTerms : kTileTerms / 2;
  for (int64_t first = round_down(keys.first, block); greater(first, keys.first) < keys.end; first += block) {
    const Interval part{greater(first, keys.first), lesser(first + block, keys.end)};
    if (heads_ * queries_ <= kThinRows) {
      add_streamed(rows, part, buffers, to);
    } else {
      add_packed(rows, part, buffers, to);
    }
  }
}

void HeadGroup::load_queries(const Interval& rows, AttentionBuffers& buffers) const {
  const auto scale = static_cast<float>(op_.scale_for(keys_.terms));
  for (int64_t i = 0; i < rows.size(); ++i) {
    const Factor query = factor_of(kQuery, head_of(rows.first + i)).row_block(query_of(rows.first + i), 1);
    kernels_.widen(buffers.table.piece_of(query), buffers.queries.from(i, 0));
    for (float& x : std::span(buffers.queries[i], keys_.terms)) x *= scale;
  }
  clear_rows(buffers.queries, rows.size(), round_up(rows.size(), kRowUnit), kLeftStride);
}

void HeadGroup::weigh(const Interval& rows, const Interval& keys, const FloatRows& scores, Running* running,
                      const FloatRows& sums) const {
  for (int64_t i = 0; i < rows.size(); ++i) {
    const Interval seen = keys_of_row(rows.first + i).within(keys);
    kernels_.weigh({scores[i], round_up(keys.size(), kColumnUnit), seen.first, seen.end,
                    op_.scaling != backends::Scaling::kNone, sums[i], values_.rows},
                   running[i]);
  }
}

void HeadGroup::add_streamed(const Interval& rows, const Interval& keys, AttentionBuffers& buffers,
                             const Attended& to) const {
  clear_rows(buffers.scores, 0, rows.size(), kTileTerms);
  kernels_.add_thin(buffers.queries, rows.size(), buffers.table.piece_of(keys_.row_block(keys.first, keys.size())),
                    buffers.scores);
  weigh(rows, keys, buffers.scores, to.running, to.sums);
  kernels_.add_thin(buffers.scores, rows.size(),
                    buffers.table.piece_of(values_.term_block(keys.first, keys.size())), to.sums);
}

// A strip's scores never leave the first cache, and it skips the keys that none of its rows sees.
void HeadGroup::add_packed(const Interval& rows, const Interval& keys, AttentionBuffers& buffers,
                           const Attended& to) const {
  const int64_t d = keys_.terms;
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
