// Attention's slow second pass. The main loops multiply a hidden row of v by a weight of 0, which passes a NaN or
// an infinity on. So a thread whose finished sums are not finite makes them again, from only the keys that its row
// sees.
#pragma once

#include "backends/cuda/ops/attention/softmax.cuh"

namespace kernelc::cuda {

// One row's operands, read an element at a time from global memory.
template <class Tile>
class AttentionRow {
 public:
  KC_HD AttentionRow(const AttentionArguments& job, const AttentionItem& item, uint32_t row)
      : job_(job), item_(item), row_(row) {}

  // Of q and k, without product_scale.
  KC_HD float product(int key) const {
    const uint8_t* q = item_.row_of(job_, job_.q, row_);
    const uint8_t* k = item_.key_row_of<Tile>(job_, job_.k, key);
    float sum = 0;
#pragma unroll 1
    for (int term = 0; term < job_.d; ++term, q += job_.q.column_stride, k += job_.k.column_stride) {
      float scale = 1;
      if constexpr (Tile::kHasBlocks) {
        scale = block_scale(job_.q_scales, item_.row_of(job_, job_.q_scales, row_), term) *
                block_scale(job_.k_scales, item_.key_row_of<Tile>(job_, job_.k_scales, key), term);
      }
      sum = __fmaf_rn(element(q) * scale, element(k), sum);
    }
    return sum;
  }

  KC_HD float value(int key, int column) const {
    const int line = Tile::k8Bit ? column : key;
    const int term = Tile::k8Bit ? key : column;
    const float x = element(item_.key_row_of<Tile>(job_, job_.v, line) + term * job_.v.column_stride);
    if constexpr (!Tile::kHasBlocks) return x;
    return x * block_scale(job_.v_scales, item_.key_row_of<Tile>(job_, job_.v_scales, line), term);
  }

 private:
  KC_HD static float element(const uint8_t* place) {
    using Wide = typename Either<Tile::kBytes == 4, float, typename Tile::Half>::Type;
    return widen(*reinterpret_cast<const typename Either<Tile::k8Bit, E4M3, Wide>::Type*>(place));
  }

  KC_HD static float block_scale(const HeadTensor& scales, const uint8_t* line, uint32_t term) {
    using Scale = typename Tile::Scale;
    return decode_scale<Scale>(fetch_scale<Scale>(line + term / Tile::shape().run() * scales.column_stride));
  }

  const AttentionArguments& job_;
  const AttentionItem& item_;
  uint32_t row_;
};

// In base 2, from the product of q and k and what the bias adds.
template <class Tile>
KC_HD float score_of(const AttentionArguments& job, const ScoreRow<Tile>& row, int key, float product, float term) {
  if constexpr (!Tile::kHasExpr && !Tile::kAddsBias) return product * product_scale<Tile>(job, job.scale);
  float score[] = {product * product_scale<Tile>(job, job.natural_scale)};
  if constexpr (Tile::kHasExpr) row.template evaluate<KeyOffsets<1, 1>>(key, score);
  return scaled_score<Tile>(score[0] + term, kLog2E);
}

// For the upper half of the sums, whose weights add up to `total`. Each thread decides and works alone.
template <class Tile>
KC_HD void retry_if_not_finite(const AttentionArguments& job, const AttentionItem& item, uint32_t row, float total,
                               typename Tile::Sums& sums) {
  using Sums = typename Tile::Sums;
  // Without a mask, only a split weight does harm: its second piece may be 0 or negative, and meet an infinity.
  // The keys of a packed sequence share tiles with those of its neighbours.
  constexpr bool kAlwaysHides = Tile::kHasBias || Tile::kHasExpr || Tile::kPacksKeys;
  if (!kAlwaysHides && !job.sequences.causal && job.window == 0 && Tile::kWeightPieces == 1) return;
  float probe = 0;
#pragma unroll
  for (int i = 0; i < Sums::kInRow; ++i) probe += sums.at(0, i);
  // With no total the row is 0, and a NaN in the total is the row's own.
  if (isfinite(probe) || !(total > 0)) return;

  const AttentionRow<Tile> operands(job, item, row);
  const ScoreRow<Tile> score_row(job, item, row);
  const IndexRange visible = visible_keys(job, SequenceMask::of<Tile>(job, item.sequence), row);
  const int end = numerics::lesser(visible.end, item.first_key + item.tiles * Tile::kKeys);
  SoftmaxState softmax;
#pragma unroll
  for (float (&block)[4] : sums.blocks) block[0] = block[1] = 0;
#pragma unroll 1
  for (int key = numerics::greater(visible.first, item.first_key); key < end; ++key) {
    const float term = score_row.bias_at(key);
    if (term == kMinusInfinity) continue;
    const float score = score_of(job, score_row, key, operands.product(key), term);
    if ((Tile::kHasBias || Tile::kHasExpr) && score == kMinusInfinity) continue;
    const float shrink = softmax.raise(0, score);
    const float weight = power_of_two(score - softmax.finite_base(0));
    softmax.total.of[0] += weight;
    // Rolled, to keep the code small: each block of sums in turn goes from the front to the back.
#pragma unroll 1
    for (int block = 0; block < Sums::kInRow / 2; ++block) {
      float pair[2];
#pragma unroll
      for (int i = 0; i < 2; ++i) {
        const int column = item.first_value + Sums::column(2 * block + i);
        pair[i] = __fmaf_rn(weight, column < job.dv ? operands.value(key, column) : 0, sums.blocks[0][i] * shrink);
      }
#pragma unroll
      for (int i = 0; i < Sums::kInRow; ++i)
        sums.blocks[i / 2][i % 2] = i + 2 < Sums::kInRow ? sums.at(0, i + 2) : pair[i % 2];
    }
  }
  // The row's other threads keep the first pass's base and total.
  scale_rows_by(sums, {__fdividef(total, softmax.total.of[0]), 1});
}

}  // namespace kernelc::cuda
