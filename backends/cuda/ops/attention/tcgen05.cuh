// Attention on sm_100. One thread starts the products, whose scores, weights and sums are in tensor memory, and
// eight warps turn scores into weights. Meanwhile the next tile's scores and the last tile's values are multiplied.
//
// The tensor cores apply E8M0 scales themselves. With f32 scales the eight warps do, and keep the running sums.
#pragma once

#include "backends/cuda/device/ptx/tcgen05.cuh"
#include "backends/cuda/ops/attention/mma.cuh"
#include "backends/cuda/ops/attention/pipeline.cuh"

namespace kernelc::cuda {

template <class Tile>
class Tcgen05Attention {
 public:
  // The whole block must call it, once, and do nothing afterwards.
  KC_HD void run(const TmaAttentionArguments& arguments) {
    const AttentionArguments& job = arguments.job;
    const int warp = warp_index();
    const uint32_t allocation = pipeline_.spare() + Ring<2>::kBytes + Ring<1>::kBytes;
    if (warp == kRowWarps && elect_one()) {
      pipeline_.init(kPromotes ? 1 + kRowWarps : 1);
      scores_.init(1, kRowWarps);
      weights_.init(kRowWarps, 1);
    }
    if (warp == 0) tcgen05::allocate<tcgen05::kMemoryColumns>(allocation);
    __syncwarp();
    tcgen05::fence_before_sync();
    __syncthreads();
    tcgen05::fence_after_sync();
    memory_ = load_shared<uint32_t>(allocation);
    await_prior_grids();
    report_bad_lengths(job);

    if (warp >= kRowWarps) {
      Pipeline::give_up_registers();
      if (warp < kRowWarps + Pipeline::kLoaders) {
        pipeline_.produce(warp - kRowWarps, arguments);
      } else if (elect_one()) {
        for_each_attention_item<Tile>(job, [&](const AttentionItem& item) { multiply(item.tiles); });
      }
      return;
    }
    Pipeline::take_registers();
    // A warp takes 16 of the 32 rows that it can reach.
    line_ = warp % 4 * kWarpThreads + warp / 4 * 16;
    if constexpr (kScaled) tcgen05::store_slice(own(kUnitScales), {kOnes, kOnes, kOnes, kOnes});
    for_each_attention_item<Tile>(job, [&](const AttentionItem& item) { attend(job, item); });
    tcgen05::await_stores();
    tcgen05::fence_before_sync();
    sync_two_warpgroups(1);
    tcgen05::fence_after_sync();
    if (warp == 0) tcgen05::deallocate<tcgen05::kMemoryColumns>(memory_);
  }

 private:
  static constexpr bool kScaled = Tile::kInputs == AttentionInputs::kMxfp8;
  static constexpr bool kPromotes = Tile::kInputs == AttentionInputs::kBlock;
  using Pipeline = AttentionPipeline<Tile, kScaled>;
  using Scores = typename Tile::Scores;
  using Sums = typename Tile::Sums;
  using Fragment = SumFragment<float, 8>;
  // Rescaling the sums takes a trip through registers, so the weights may reach 256 first. In E4M3 they do anyway.
  using Softmax = OnlineSoftmax<Tile, Tile::k8Bit ? 0 : 8>;
  static constexpr int kRowWarps = Pipeline::kRowWarps;
  static constexpr uint32_t kOnes = 0x7F7F7F7F;  // in E8M0
  static_assert(Ring<2>::kBytes + Ring<1>::kBytes + sizeof(uint32_t) <= Pipeline::kSpareBytes);

  // The columns of tensor memory, after two buffers of scores. Each stage has its own scales, two atoms for q, two
  // for k and one for v, since nothing orders a copy after an earlier product but the stage's barriers.
  static constexpr int kSums = 2 * Tile::kKeys;
  static constexpr int kWeights = kSums + Tile::kValues;
  static constexpr int kUnitScales = kWeights + Tile::kKeySlices * tcgen05::kSliceColumns;
  static constexpr int kStageScales = kUnitScales + tcgen05::kSliceColumns;
  static constexpr int kStageAtoms = 5;
  static_assert((kScaled ? kStageScales + Pipeline::kStages * kStageAtoms * tcgen05::kAtomColumns : kUnitScales) <=
                tcgen05::kMemoryColumns);

  KC_HD uint32_t atom(int stage, int index) const {
    return memory_ + kStageScales + (stage * kStageAtoms + index) * tcgen05::kAtomColumns;
  }

  template <class AnyRing>
  KC_HD static void await_full(const AnyRing& ring) {
    ring.await_full();
    tcgen05::fence_after_sync();
  }

  template <class AnyRing>
  KC_HD static void await_empty(const AnyRing& ring) {
    ring.await_empty();
    tcgen05::fence_after_sync();
  }

  template <class AnyRing>
  KC_HD static void release_when_done(AnyRing& ring) {
    tcgen05::arrive_when_done(ring.empty());
    ring.advance();
  }

  // The multiplying thread's share of an item. Scores run a tile ahead of values.
  KC_HD void multiply(int tiles) {
    if (tiles == 0) return;
    await_full(pipeline_.queries);
#pragma unroll 1
    for (int tile = 0; tile <= tiles; ++tile) {
      if (tile < tiles) multiply_scores();
      if (tile == tiles - 1) release_when_done(pipeline_.queries);
      if (tile > 0) multiply_values(!kPromotes && tile > 1);
    }
  }

  // With f32 scales, each panel has a buffer of scores to itself.
  KC_HD void multiply_scores() {
    const int stage = pipeline_.keys.index();
    await_full(pipeline_.keys);
#pragma unroll
    for (int slice = 0; slice < Tile::kHeadSlices; ++slice) {
      constexpr int kPassSlices = kPromotes ? Tile::kHeadSlices / Tile::kHeadRuns : Tile::kHeadSlices;
      const int panel = slice / kStepSlices;
      if (slice % kPassSlices == 0) await_empty(scores_);
      if (kScaled && slice % kStepSlices == 0) {
        tcgen05::copy_scales(atom(stage, panel), pipeline_.q().scales() + panel * TmaShape::kAtomBytes);
        tcgen05::copy_scales(atom(stage, 2 + panel), pipeline_.k().scales() + panel * TmaShape::kAtomBytes);
      }
      tcgen05::multiply<Tile::kElement, Tile::kKeys, Tile::kElement, kScaled>(
          memory_ + scores_.index() * Tile::kKeys, pipeline_.q().slice(panel * kStepSlices),
          pipeline_.k().slice(panel * kStepSlices), slice % kStepSlices, slice % kPassSlices > 0,
          atom(stage, panel), atom(stage, 2 + panel));
      if ((slice + 1) % kPassSlices == 0) {
        tcgen05::arrive_when_done(scores_.full());
        scores_.advance();
      }
    }
    release_when_done(pipeline_.keys);
  }

  KC_HD void multiply_values(bool accumulate) {
    const uint32_t scales = atom(pipeline_.values.index(), kStageAtoms - 1);
    await_full(pipeline_.values);
    if constexpr (kScaled) tcgen05::copy_scales(scales, pipeline_.v().scales());
    await_full(weights_);
#pragma unroll
    for (int slice = 0; slice < Tile::kKeySlices; ++slice) {
      tcgen05::multiply_stored<Tile::kElement, Tile::kValues, kScaled>(
          memory_ + kSums, memory_ + kWeights + slice * tcgen05::kSliceColumns, pipeline_.v_step(slice),
          slice % kStepSlices, accumulate || slice > 0, memory_ + kUnitScales, scales);
    }
    release_when_done(pipeline_.values);
    release_when_done(weights_);
  }

  // The rest is for the eight warps. One without rows, as in decoding, only keeps the barriers going.
  KC_HD uint32_t own(int column) const { return memory_ + (line_ << 16) + column; }

  template <int Columns>
  KC_HD auto load(int column) const {
    Fragment fragments[Columns / Fragment::kColumns];
    __syncwarp();
#pragma unroll
    for (int i = 0; i < Columns / Fragment::kColumns; ++i)
      tcgen05::load(own(column + i * Fragment::kColumns), fragments[i]);
    return joined(fragments);
  }

  template <class AnyRing>
  KC_HD static void release(AnyRing& ring) {
    tcgen05::fence_before_sync();
    arrive_as_warp(ring.empty());
    ring.advance();
  }

  KC_HD void attend(const AttentionArguments& job, const AttentionItem& item) {
    const int row = item.first_row + line_;
    const bool has_rows = row < item.end_row;
    Softmax softmax(job, item, row);
    Sums sums{};
    if (kPromotes && item.tiles > 0) pipeline_.queries.await_full();
#pragma unroll 1
    for (int tile = 0; tile < item.tiles; ++tile) {
      Scores scores = take_scores();
      RowPair factors{1, 1};
      PackedWeights<Tile> weights{};
      if (has_rows) {
        factors = softmax.weigh(scores, item.first_key + tile * Tile::kKeys);
        weights.pack(scores);
      }
      // Once the weights' buffer is empty, no product is adding to the sums either.
      await_empty(weights_);
      if (tile > 0) rescale(sums, factors);
      give_weights(weights);
    }
    if (item.tiles > 0) {
      await_empty(weights_);
      if constexpr (kPromotes) {
        release(pipeline_.queries);
        promote(sums);
      } else {
        sums = load<Tile::kValues>(kSums);
      }
    }
    finish_attention<Tile>(job, item, row, softmax.state(), sums);
  }

  KC_HD Scores take_products() {
    await_full(scores_);
    const Scores products = load<Tile::kKeys>(scores_.index() * Tile::kKeys);
    release(scores_);
    return products;
  }

  KC_HD Scores take_scores() {
    if constexpr (kPromotes) {
      pipeline_.keys.await_full();
      const Scores scores =
          score_in_runs<Tile>(pipeline_.q(), line_, pipeline_.k(), [&](int /*run*/) { return take_products(); });
      release(pipeline_.keys);
      return scores;
    } else {
      return take_products();
    }
  }

  KC_HD void promote(Sums& sums) {
    pipeline_.values.await_full();
    add_run<Tile>(sums, load<Tile::kValues>(kSums), pipeline_.v(), 0);
    release(pipeline_.values);
  }

  KC_HD void rescale(Sums& sums, RowPair factors) {
    if constexpr (kPromotes) {
      promote(sums);
      scale_rows_by(sums, factors);
    } else if (changes_some_row(factors)) {
#pragma unroll 1
      for (int column = kSums; column < kWeights; column += Fragment::kColumns) {
        Fragment fragment = load<Fragment::kColumns>(column);
        scale_rows_by(fragment, factors);
        tcgen05::store(own(column), fragment);
      }
    }
  }

  KC_HD void give_weights(const PackedWeights<Tile>& weights) {
    __syncwarp();
#pragma unroll
    for (int slice = 0; slice < Tile::kKeySlices; ++slice) {
      tcgen05::store_slice(own(kWeights + slice * tcgen05::kSliceColumns), weights.slices[slice]);
    }
    tcgen05::await_stores();
    tcgen05::fence_before_sync();
    arrive_as_warp(weights_.full());
    weights_.advance();
  }

  Pipeline pipeline_;
  Ring<2> scores_{pipeline_.spare()};
  Ring<1> weights_{pipeline_.spare() + Ring<2>::kBytes};
  uint32_t memory_ = 0;
  int line_ = 0;
};

template <AttentionInputs Inputs, int Head, int Values, int Rows>
__global__ void __launch_bounds__(AttentionShape::kTmaThreads, 1)
    attention_tcgen05(const __grid_constant__ TmaAttentionArguments arguments) {
  Tcgen05Attention<AttentionTile<Inputs, Head, Values, Rows, true>>().run(arguments);
}

}  // namespace kernelc::cuda
