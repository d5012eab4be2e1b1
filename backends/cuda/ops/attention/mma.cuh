// Attention by mma.sync, for every architecture and every layout. Four warps share out a tile's rows. There is one
// buffer each for k and v: v loads while the scores are multiplied, and the next k while the values are.
#pragma once

#include "backends/cuda/ops/attention/finish.cuh"
#include "backends/cuda/ops/attention/products.cuh"

namespace kernelc::cuda {

template <class Tile>
class MmaAttention {
 public:
  KC_HD MmaAttention(const AttentionArguments& job, const AttentionItem& item)
      : job_(job), item_(item), line_(warp_index() * kStrips * 16) {
#pragma unroll
    for (int strip = 0; strip < kStrips; ++strip) softmax_[strip] = {job, item, row(strip)};
  }

  // The whole block must call it.
  KC_HD void run() {
    if (item_.tiles > 0) {
      load<false>(buffers_.q(), query_source(job_, item_, job_.q), query_source(job_, item_, job_.q_scales));
      load_keys(item_.first_key);
    }
#pragma unroll 1
    for (KeyTile tile = item_.seen_from<Tile>(0), next; tile.index < item_.tiles; tile = next) {
      next = item_.seen_from<Tile>(tile.index + 1);
      attend(tile, next);
    }
    SoftmaxState state = softmax_[0].state();
#pragma unroll 1
    for (int strip = 0; strip < kStrips; ++strip) {
      finish_attention<Tile>(job_, item_, row(strip), state, sums_[0]);
      state = softmax_[kStrips - 1].state();
      shift_down(sums_);
    }
  }

 private:
  static constexpr int kThreads = AttentionShape::kMmaThreads;
  static constexpr int kStrips = Tile::kRows / 16 / (kThreads / kWarpThreads);
  static_assert(kStrips <= 2);
  static_assert(Tile::shape().shared_bytes() <= 99 * 1024, "the most that a block gets on sm_86, sm_89 and sm_120");
  using Products = typename Either<Tile::kElement == Element::kF32, FmaAttentionProducts<Tile>,
                                   MmaAttentionProducts<Tile, kStrips>>::Type;

  KC_HD int row(int strip) const { return item_.first_row + line_ + 16 * strip; }

  template <bool Strided = true, class To, class Source>
  KC_HD static void load(const To& to, const Source& values, const Source& scales) {
    const uint32_t thread = loading_thread();
    if (!Strided || !to.template load_if_whole<kThreads>(thread, values))
      to.template load<kThreads>(thread, values);
    if constexpr (Tile::kHasBlocks) to.template load_scales<kThreads>(thread, scales);
  }

  KC_HD void load_keys(int key) const {
    load(buffers_.k(), key_source<Tile>(job_, item_, job_.k, key),
         key_source<Tile>(job_, item_, job_.k_scales, key));
  }

  // Each barrier says both that one buffer is full and that every warp is done with the other.
  KC_HD void attend(KeyTile tile, KeyTile next) {
    const int key = item_.first_key + tile.index * Tile::kKeys;
    const bool has_rows = row(0) < item_.end_row;
    typename Tile::Scores scores[kStrips] = {};
    await_tile_loads();
    load(buffers_.v(), value_source<Tile>(job_, item_, job_.v, key), value_scale_source<Tile>(job_, item_, key));
    if (has_rows) Products::score(scores, buffers_, line_);
    await_tile_loads();
    if (next.index < item_.tiles) load_keys(item_.first_key + next.index * Tile::kKeys);
    if (!has_rows) return;
#pragma unroll
    for (int strip = 0; strip < kStrips; ++strip) {
      const RowPair factors = softmax_[strip].weigh(scores[strip], key, tile.is_biased);
      if (changes_some_row(factors)) scale_rows_by(sums_[strip], factors);
    }
    Products::gather(sums_, scores, buffers_);
  }

  const AttentionArguments& job_;
  const AttentionItem& item_;
  int line_;
  AttentionBuffers<Tile> buffers_{dynamic_shared_address()};
  OnlineSoftmax<Tile> softmax_[kStrips];
  typename Tile::Sums sums_[kStrips] = {};
};

template <AttentionInputs Inputs, int Head, int Values, int Rows, class Features = AttentionFeatures>
__global__ void __launch_bounds__(AttentionShape::kMmaThreads, 2)
    attention_mma(const __grid_constant__ AttentionArguments job) {
  using Tile = AttentionTile<Inputs, Head, Values, Rows, false, Features>;
  await_prior_grids();
  report_bad_sequences<Features>(job);
  for_each_attention_item<Tile>(job, [&](const AttentionItem& item) { MmaAttention<Tile>(job, item).run(); });
}

}  // namespace kernelc::cuda
