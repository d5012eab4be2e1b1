#include "backends/cpu/ops/attention/head_group.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

namespace kernelc::cpu {
namespace {

// Of a paged cache, for a few rows. So many keys stay in the first cache once they are gathered.
constexpr int64_t kStreamedPagedKeys = 2 * kColumnUnit;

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

GemmOperand transposed(GemmOperand x) {
  x.values = x.values.transposed();
  x.scales = x.scales.transposed();
  std::swap(x.rows, x.size_k);
  return x;
}

}  // namespace

AttentionBuffers::AttentionBuffers(FloatArena& arena, int64_t rows, int64_t keys, int64_t head_size,
                                   int64_t value_size, bool is_paged)
    : table(arena.take(ScaleTable::kFloats)),
      queries(arena.take_rows(rows, kLeftStride)),
      scores(arena.take_rows(kRowUnit, kLeftStride)) {
  const int64_t block = round_up(lesser(keys, kTileK), kColumnUnit);
  const int64_t packed_keys = rows > kThinRows ? block : 0;
  key_panels = arena.take(packed_keys * head_size);
  value_panels = arena.take(packed_keys * round_up(value_size, kColumnUnit));
  gathered = arena.take(is_paged ? block * spaced(greater(head_size, value_size)) : 0);
}

HeadGroup::HeadGroup(const Machine& machine, const backends::AttentionOp& op,
                     const backends::AttentionOp::Launch& launch, const Sequences& sequences, int64_t sequence,
                     int64_t key_head)
    : kernels_(product_kernels(machine)),
      softmax_(attention_kernels(machine)),
      op_(op),
      launch_(launch),
      heads_(launch.sizes.heads / launch.sizes.key_heads),
      first_head_(key_head * heads_),
      queries_(sequences.queries_of(sequence)),
      first_place_(sequences.keys_of(sequence).first),
      mask_(sequences.mask_of(sequence)),
      key_rows_(sequences, sequence, key_head) {}

// ---- Which keys are seen ----

Interval HeadGroup::keys_of_row(int64_t row) const {
  const auto [first, end] = mask_.seen_by(row / heads_, op_.causal, op_.window);
  return {first, end};
}

BiasRow HeadGroup::bias_of(int64_t row) const {
  const kc_operand& bias = *launch_.bias;
  return {bias.data, bias.element, offset_of(bias, row) + first_place_ * bias.strides[3], bias.strides[3]};
}

// The bias is read only outside what earlier rows see, so a mask that hides nothing costs two loads.
Interval HeadGroup::keys_seen(const Interval& rows, const Interval& among) const {
  const int64_t real_end = lesser(rows.end, mask_.queries * heads_);
  if (real_end <= rows.first) return {among.first, among.first};
  Interval seen = Interval{keys_of_row(rows.first).first, keys_of_row(real_end - 1).end}.cut_to(among);
  if (op_.has_bias) {
    const Interval masked = std::exchange(seen, {seen.end, seen.first});
    const int64_t distinct = launch_.bias->strides[2] == 0 ? heads_ : rows.size();
    const int64_t step = launch_.bias->strides[1] == 0 && rows.first % heads_ == 0 ? heads_ : 1;
    for (int64_t row = rows.first; row < lesser(real_end, rows.first + distinct) && seen.size() < masked.size();
         row += step) {
      const BiasRow bias = bias_of(row);
      seen.first = softmax_.first_shown(bias, masked.first, seen.first);
      if (seen.first < masked.end)
        seen.end = softmax_.end_of_shown(bias, greater(seen.end, seen.first), masked.end);
    }
  }
  if (seen.size() <= 0) return {among.first, among.first};
  return {round_down(seen.first, kColumnUnit), seen.end};
}

// ---- Operands ----

GemmOperand HeadGroup::operand_at(const kc_operand& x, int64_t offset, int64_t rows, const kc_operand* scales,
                                  int64_t head) const {
  GemmOperand operand{Plane(x, offset), rows, x.shape[3]};
  // The kernels want a scale with FP8. Those of a cache are applied to the scores and the weights instead.
  if (op_.fp8_cache && backends::is_fp8(x.element)) operand.scales = scale_of_one();
  if (op_.scaling == backends::Scaling::kNone) return operand;
  const bool has_one_scale = op_.block() == 0;
  operand.scales =
      Plane(*scales, has_one_scale ? 0 : queries_.batch * scales->strides[0] + head * scales->strides[1]);
  operand.block_rows = has_one_scale ? 0 : 1;
  operand.block_k = op_.block();
  return operand;
}

Piece HeadGroup::piece_of(const kc_operand& x, const Interval& keys, AttentionBuffers& buffers) const {
  const bool is_values = &x == &launch_.v;
  const auto from = [&](int64_t first, int64_t end) {
    return operand_at(x, key_rows_.offset_of(x, first), end - first,
                      is_values ? launch_.v_scales : launch_.k_scales, first_head_ / heads_);
  };
  if (key_rows_.end_of_run(keys) == keys.end) {
    // A recipe's scales are counted from the sequence's first key.
    const int64_t origin = op_.has_page_table ? keys.first : 0;
    const GemmOperand run = from(origin, keys.end);
    return buffers.table.piece_of(is_values ? transposed(run).term_block(keys.first - origin, keys.size())
                                            : run.row_block(keys.first - origin, keys.size()));
  }
  const FloatRows rows{buffers.gathered, spaced(x.shape[3])};
  for (int64_t first = keys.first, end = 0; first < keys.end; first = end) {
    end = key_rows_.end_of_run({first, keys.end});
    kernels_.widen(buffers.table.piece_of(from(first, end)), rows.from(first - keys.first, 0));
  }
  GemmOperand gathered{{}, keys.size(), x.shape[3]};
  gathered.values.data = reinterpret_cast<const char*>(rows.data);
  gathered.values.element = KC_ELEMENT_F32;
  gathered.values.row_stride = rows.stride;
  gathered.values.term_stride = 1;
  return buffers.table.piece_of(is_values ? transposed(gathered) : gathered);
}

void HeadGroup::load_queries(const Interval& rows, AttentionBuffers& buffers) const {
  const kc_operand& q = launch_.q;
  for_each_head(rows, [&](int64_t i, int64_t count) {
    const int64_t row = rows.first + i;
    const int64_t query = row / heads_;
    const GemmOperand all =
        operand_at(q, offset_of(q, row % heads_), query + count, launch_.q_scales, head_of(row));
    kernels_.widen(buffers.table.piece_of(all.row_block(query, count)), {buffers.queries[i], heads_ * kLeftStride});
  });
  softmax_.scale(buffers.queries, rows.size(), launch_.sizes.d, static_cast<float>(op_.scale_for(launch_.sizes.d)));
  clear_rows(buffers.queries, rows.size(), round_up(rows.size(), kRowUnit), round_up(launch_.sizes.d, kColumnUnit));
}

// ---- The online softmax ----

void HeadGroup::attend(const Interval& rows, const Interval& keys, AttentionBuffers& buffers,
                       const Attended& to) const {
  std::fill_n(to.running, rows.size(), Running{-INFINITY, 0});
  clear_rows(to.sums, 0, round_up(rows.size(), kRowUnit), round_up(launch_.sizes.dv, kColumnUnit));
  load_queries(rows, buffers);
  const bool is_thin = this->rows() <= kThinRows;
  // The packed keys and values take at most 256 KiB, so that they stay in the second cache.
  int64_t block = launch_.sizes.d + launch_.sizes.dv <= kTileK ? kTileK : kTileK / 2;
  if (is_thin && op_.has_page_table) block = kStreamedPagedKeys;
  for (int64_t first = round_down(keys.first, block); greater(first, keys.first) < keys.end; first += block) {
    const Interval part = keys_seen(rows, Interval{first, first + block}.cut_to(keys));
    if (part.size() == 0) continue;
    if (is_thin) {
      add_streamed(rows, part, buffers, to);
    } else {
      add_packed(rows, part, buffers, to);
    }
  }
  if (op_.causal || op_.window > 0 || op_.has_bias || op_.scores) retry_if_not_finite(rows, keys, buffers, to);
}

void HeadGroup::score(const Interval& rows, const Interval& keys, AttentionBuffers& buffers) const {
  const FloatRows& scores = buffers.scores;
  for (int64_t i = 0; op_.fp8_cache && i < rows.size(); ++i)
    key_rows_.scale(*launch_.k_row_scales, keys, scores[i]);
  for_each_head(rows, [&](int64_t i, int64_t count) {
    const int64_t row = rows.first + i;
    const FloatRows of_head{scores[i], heads_ * scores.stride};
    if (buffers.formula != nullptr) {
      const Place first =
          place_of({queries_.batch, head_of(row), queries_.first + row / heads_, first_place_ + keys.first});
      buffers.formula->run(first, count, keys.size(), {of_head.data, of_head.stride},
                           {of_head.data, of_head.stride});
    }
    if (op_.has_bias)
      softmax_.add_bias({bias_of(row), launch_.bias->strides[2], count, keys.first, keys.end, of_head});
  });
}

void HeadGroup::weigh(const Interval& rows, const Interval& keys, const FloatRows& scores,
                      const Attended& to) const {
  for (int64_t i = 0; i < rows.size(); ++i) {
    const Interval seen = keys_of_row(rows.first + i).within(keys);
    softmax_.weigh({scores[i], round_up(keys.size(), kColumnUnit), seen.first, seen.end,
                    op_.scaling != backends::Scaling::kNone, to.sums[i], launch_.sizes.dv},
                   to.running[i]);
    if (op_.fp8_cache)
      key_rows_.scale(*launch_.v_row_scales, {keys.first + seen.first, keys.first + seen.end},
                      scores[i] + seen.first);
  }
}

void HeadGroup::score_streamed(const Interval& rows, const Interval& keys, const FloatRows& queries,
                               AttentionBuffers& buffers) const {
  clear_rows(buffers.scores, 0, rows.size(), round_up(keys.size(), kColumnUnit));
  kernels_.add_thin(queries, rows.size(), piece_of(launch_.k, keys, buffers), buffers.scores);
  score(rows, keys, buffers);
}

void HeadGroup::add_streamed(const Interval& rows, const Interval& keys, AttentionBuffers& buffers,
                             const Attended& to) const {
  score_streamed(rows, keys, buffers.queries, buffers);
  weigh(rows, keys, buffers.scores, to);
  kernels_.add_thin(buffers.scores, rows.size(), piece_of(launch_.v, keys, buffers), to.sums);
}

// A strip's scores never leave the first cache, and it skips the keys that none of its rows sees.
void HeadGroup::add_packed(const Interval& rows, const Interval& keys, AttentionBuffers& buffers,
                           const Attended& to) const {
  const int64_t d = launch_.sizes.d;
  const int64_t width = kernels_.tile_columns;
  kernels_.pack(piece_of(launch_.k, keys, buffers), buffers.key_panels);
  kernels_.pack(piece_of(launch_.v, keys, buffers), buffers.value_panels);
  for (int64_t i = 0; i < rows.size(); i += kRowUnit) {
    const Interval strip{rows.first + i, lesser(rows.first + i + kRowUnit, rows.end)};
    const Interval seen = keys_seen(strip, keys);
    if (seen.size() == 0) continue;
    const int64_t skipped = seen.first - keys.first;
    kernels_.multiply({buffers.queries[i], buffers.key_panels + skipped * d, d * width, strip.size(), seen.size(),
                       d, false, false, buffers.scores});
    score(strip, seen, buffers);
    weigh(strip, seen, buffers.scores, to.from(i));
    kernels_.multiply({buffers.scores.data, buffers.value_panels + skipped * width, keys.size() * width,
                       strip.size(), launch_.sizes.dv, seen.size(), true, false, to.sums.from(i, 0)});
  }
}

// A hidden row of v is multiplied by a weight of 0, which passes a NaN or an infinity on. So a row whose sums are
// not finite is made again alone, a key at a time, from only the keys that it sees.
void HeadGroup::retry_if_not_finite(const Interval& rows, const Interval& keys, AttentionBuffers& buffers,
                                    const Attended& to) const {
  for (int64_t i = 0; i < rows.size(); ++i) {
    // A NaN in the total is the row's own.
    if (std::isnan(to.running[i].total) || has_finite_sum(to.sums[i], launch_.sizes.dv)) continue;
    const Interval row{rows.first + i, rows.first + i + 1};
    to.running[i] = {-INFINITY, 0};
    clear_rows(to.sums, i, i + 1, round_up(launch_.sizes.dv, kColumnUnit));
    const Interval seen = keys_of_row(row.first).cut_to(keys);
    for (Interval key{seen.first, seen.first + 1}; key.first < seen.end; key = {key.end, key.end + 1}) {
      score_streamed(row, key, buffers.queries.from(i, 0), buffers);
      if (buffers.scores[0][0] == -INFINITY) continue;
      weigh(row, key, buffers.scores, to.from(i));
      kernels_.add_thin(buffers.scores, 1, piece_of(launch_.v, key, buffers), to.sums.from(i, 0));
    }
  }
}

}  // namespace kernelc::cpu
