// Attention on sm_90. Two warpgroups take 64 rows each, and keep the scores, weights and sums in registers.
//
// The exponentials take half as long as the products in 16 bits, and as long in 8, so they must be hidden. A
// warpgroup works out one tile's weights while the tile before multiplies its values. In 16 bits the two warpgroups
// also start their products by ping-pong scheduling.
#pragma once

#include "backends/cuda/device/ptx/wgmma.cuh"
#include "backends/cuda/ops/attention/mma.cuh"
#include "backends/cuda/ops/attention/pipeline.cuh"

namespace kernelc::cuda {

// One warp's view of the ping-pong schedule.
class PingPongBarrier {
 public:
  KC_HD void begin() const {
    if (warpgroup_ == 1) pass();
  }
  KC_HD void end() const {
    if (warpgroup_ == 0) take();
  }

  KC_HD void take() const { sync_two_warpgroups(1 + warpgroup_); }
  KC_HD void pass() const {
    asm volatile("bar.arrive %0, %1;" ::"r"(2 - warpgroup_), "n"(2 * kWarpgroupThreads) : "memory");
  }

 private:
  int warpgroup_ = warp_index() / 4;
};

// One warp's share of one item.
template <class Tile>
class WgmmaAttention {
 public:
  using Pipeline = AttentionPipeline<Tile>;

  KC_HD WgmmaAttention(const AttentionArguments& job, const AttentionItem& item, Pipeline& pipeline)
      : job_(job), item_(item), pipeline_(pipeline), warp_(warp_index()), softmax_(job, item, row()) {}

  KC_HD void run() {
    if (item_.first_row + warp_ / 4 * kGroupRows >= item_.end_row) return only_release();
    Sums sums{};
    if (item_.tiles > 0) {
      pipeline_.queries.await_full();
      if constexpr (Tile::k8Bit && Tile::kHasExpr) {
        attend_without_overlap(sums);
      } else if constexpr (Tile::k8Bit) {
        attend_in_runs(sums);
      } else {
        sums = attend_overlapped();
      }
    }
    finish_attention<Tile>(job_, item_, row(), softmax_.state(), sums);
  }

 private:
  static constexpr int kGroupRows = 64;
  using Scores = typename Tile::Scores;
  using Sums = typename Tile::Sums;
  using ScoreProducts = WgmmaSums<Tile::kElement, Tile::kKeys>;
  using ValueProducts = WgmmaSums<Tile::kElement, Tile::kValues>;

  KC_HD int row() const { return item_.first_row + 16 * warp_; }
  KC_HD int key(KeyTile tile) const { return item_.first_key + tile.index * Tile::kKeys; }
  KC_HD KeyTile after(KeyTile tile) const { return item_.seen_from<Tile>(tile.index + 1); }
  KC_HD RowPair weigh(Scores& scores, KeyTile tile) { return softmax_.weigh(scores, key(tile), tile.is_biased); }

  template <class AnyRing>
  KC_HD static void release(AnyRing& ring) {
    arrive_as_warp(ring.empty());
    ring.advance();
  }

  // As WgmmaSums::pin: these keep the compiler from moving work on their arguments across a wait or a fence.
  template <int Blocks>
  KC_HD static void pin(SumFragment<float, Blocks>& x) {
#pragma unroll
    for (float (&block)[4] : x.blocks) asm volatile("" : KC_BLOCK_OPERANDS("+f", block)::"memory");
  }
  KC_HD static void pin(PackedWeights<Tile>& x) {
#pragma unroll
    for (uint32_t (&slice)[4] : x.slices) asm volatile("" : KC_BLOCK_OPERANDS("+r", slice)::"memory");
  }

  // For a warpgroup without rows, as in decoding.
  KC_HD void only_release() {
    if (item_.tiles == 0) return;
    const auto skip = [](auto& ring) {
      ring.await_full();
      release(ring);
    };
    skip(pipeline_.queries);
#pragma unroll 1
    for (int left = item_.count_seen<Tile>({0, item_.tiles}); left > 0; --left) {
      skip(pipeline_.keys);
      skip(pipeline_.values);
    }
  }

  // A group for each panel.
  template <int Slices>
  KC_HD void start_scores(ScoreProducts& products, int first, bool accumulate = false) const {
    products.template start<numerics::lesser(Slices, kStepSlices)>(
        pipeline_.q().slice(first) + warp_ / 4 * kGroupRows * AttentionShape::kPanelBytes,
        pipeline_.k().slice(first), accumulate);
    if constexpr (Slices > kStepSlices) start_scores<Slices - kStepSlices>(products, first + kStepSlices, true);
  }

  KC_HD void start_values(ValueProducts& sums, PackedWeights<Tile>& weights) const {
    pipeline_.values.await_full();
    sums.template start_from_registers<Tile::kKeySlices>(
        weights.slices, [&](int slice) { return pipeline_.v_step(slice); }, true);
  }

  template <int Pending, class Products>
  KC_HD static auto awaited(Products& products) {
    await_wgmma<Pending>();
    products.pin();
    return joined(products.fragments);
  }

  KC_HD void await_values_after(Scores& weights, ValueProducts& products) const {
    pin(weights);
    // This passes at once. But it ends the basic block, within which ptxas would wait before the exponentials.
    pipeline_.values.await_full();
    await_wgmma<0>();
    products.pin();
    pin(weights);
  }

  KC_HD Sums attend_overlapped() {
    const PingPongBarrier ping_pong;
    const bool is_ping_pong = item_.first_row + kGroupRows < item_.end_row;
    const KeyTile first = item_.first_tile<Tile>();
    ScoreProducts products;
    products.pin();
    pipeline_.keys.await_full();
    start_scores<Tile::kHeadSlices>(products, 0);
    Scores scores = awaited<0>(products);
    release(pipeline_.keys);
    weigh(scores, first);
    PackedWeights<Tile> weights;
    weights.pack(scores);
    ValueProducts sums{};
#pragma unroll 1
    for (KeyTile tile = after(first); tile.index < item_.tiles; tile = after(tile)) {
      ScoreProducts next;
      next.pin();
      pin(weights);
      sums.pin();
      pipeline_.keys.await_full();
      if (is_ping_pong) ping_pong.take();
      start_scores<Tile::kHeadSlices>(next, 0);
      start_values(sums, weights);
      if (is_ping_pong) ping_pong.pass();
      // A fused expression needs the registers of the weights, and the other warpgroup's products hide it.
      scores = awaited<Tile::kHasExpr ? 0 : 1>(next);
      release(pipeline_.keys);
      const RowPair factors = weigh(scores, tile);
      await_values_after(scores, sums);
      release(pipeline_.values);
      weights.pack(scores);
#pragma unroll
      for (auto& fragment : sums.fragments) scale_rows_by(fragment, factors);
    }
    release(pipeline_.queries);
    pin(weights);
    sums.pin();
    start_values(sums, weights);
    const Sums all = awaited<0>(sums);
    release(pipeline_.values);
    return all;
  }

  // The FP8 accumulators keep 14 bits, so each run is summed from zero, and then added to the sums. That and the
  // weights' shuffles are put off until the next scores are being multiplied, unless further runs need the
  // registers.
  KC_HD void attend_in_runs(Sums& sums) {
    constexpr bool kPutsOff = Tile::kHasSingleRuns;
    const KeyTile first = item_.first_tile<Tile>();
    Scores scores = take_scores_in_runs([] {});
    PackedWeights<Tile> weights;
    ValueProducts products{};
    // What the sums must be multiplied by before the products of each join them.
    RowPair weights_factors = weigh(scores, first);
    RowPair products_factors{};
    weights.round(scores);
    const auto catch_up = [&](int weighed) {
      if (weighed > 1) add_last_run(sums, products, products_factors, weights_factors);
      weights.arrange();
      pin(weights);
    };
    int weighed = 1;
#pragma unroll 1
    for (KeyTile tile = after(first); tile.index < item_.tiles; tile = after(tile), ++weighed) {
      if constexpr (!kPutsOff) catch_up(weighed);
      scores = take_scores_in_runs([&] {
        if constexpr (kPutsOff) {
          catch_up(weighed);
          // As in await_values_after.
          pipeline_.keys.await_full();
        }
      });
      const auto score = [&] { return softmax_.score(scores, key(tile), tile.is_biased); };
      // The loads of a bias need the registers of the products.
      const float early_scale = Tile::kHasBias ? score() : 0;
      products = start_last_run(sums, weights);
      products_factors = weights_factors;
      weights_factors = softmax_.exponentiate(scores, key(tile), Tile::kHasBias ? early_scale : score());
      await_values_after(scores, products);
      weights.round(scores);
    }
    release(pipeline_.queries);
    catch_up(Tile::kHasBias ? weighed : item_.tiles);
    products = start_last_run(sums, weights);
    awaited<0>(products);
    add_last_run(sums, products, weights_factors, {1, 1});
  }

  // A fused expression leaves no registers for that. It takes longer than the other warpgroup's products.
  KC_HD void attend_without_overlap(Sums& sums) {
#pragma unroll 1
    for (KeyTile tile = item_.first_tile<Tile>(); tile.index < item_.tiles; tile = after(tile)) {
      Scores scores = take_scores_in_runs([] {});
      scale_rows_by(sums, weigh(scores, tile));
      PackedWeights<Tile> weights;
      weights.pack(scores);
      ValueProducts products = start_last_run(sums, weights);
      awaited<0>(products);
      add_last_run(sums, products, {1, 1}, {1, 1});
    }
    release(pipeline_.queries);
  }

  template <class Meanwhile>
  KC_HD Scores take_scores_in_runs(const Meanwhile& meanwhile) {
    pipeline_.keys.await_full();
    const Scores scores = score_in_runs<Tile>(pipeline_.q(), 16 * warp_, pipeline_.k(), [&](int run) {
      constexpr int kSlices = Tile::kHeadSlices / Tile::kHeadRuns;
      ScoreProducts products;
      products.pin();
      start_scores<kSlices>(products, run * kSlices);
      meanwhile();
      return awaited<0>(products);
    });
    release(pipeline_.keys);
    return scores;
  }

  // The runs of values before it are added to the sums. It spoils the weights.
  KC_HD ValueProducts start_last_run(Sums& sums, PackedWeights<Tile>& weights) const {
    const auto start = [&](int run) {
      constexpr int kSlices = Tile::kKeySlices / Tile::kKeyRuns;
      ValueProducts products;
      products.pin();
      pin(weights);
      products.template start_from_registers<kSlices>(
          weights.slices, [&](int /*slice*/) { return pipeline_.v().slice(run * kSlices); }, false);
      return products;
    };
    pipeline_.values.await_full();
#pragma unroll 1
    for (int run = 0; run < Tile::kKeyRuns - 1; ++run) {
      ValueProducts products = start(run);
      add_run<Tile>(sums, awaited<0>(products), pipeline_.v(), run);
      weights.drop_first_slice();
    }
    return start(Tile::kKeyRuns - 1);
  }

  // Without scales, one FMA applies the run's own factor and adds. With them, the next tile's is applied
  // afterwards.
  KC_HD void add_last_run(Sums& sums, const ValueProducts& products, RowPair own_factors, RowPair next_factors) {
    const Sums run = joined(products.fragments);
    if constexpr (Tile::kHasBlocks) {
      add_run<Tile>(sums, run, pipeline_.v(), Tile::kKeyRuns - 1);
      scale_rows_by(sums, next_factors);
    } else {
      for_each_sum(
          sums, [&](float& sum, int half, int i) { sum = __fmaf_rn(sum, own_factors.of[half], run.at(half, i)); });
    }
    pin(sums);
    release(pipeline_.values);
  }

  const AttentionArguments& job_;
  const AttentionItem& item_;
  Pipeline& pipeline_;
  int warp_;
  OnlineSoftmax<Tile> softmax_;
};

template <AttentionInputs Inputs, int Head, int Values, int Rows, class Features = AttentionFeatures>
__global__ void __launch_bounds__(AttentionShape::kTmaThreads, 1)
    attention_wgmma(const __grid_constant__ TmaAttentionArguments arguments) {
  using Tile = AttentionTile<Inputs, Head, Values, Rows, true, Features>;
  using Pipeline = AttentionPipeline<Tile>;
  const AttentionArguments& job = arguments.job;
  const int warp = warp_index();
  Pipeline pipeline;
  if (warp == Pipeline::kRowWarps && elect_one()) pipeline.init(arguments, Pipeline::kRowWarps);
  __syncthreads();
  await_prior_grids();
  if (warp >= Pipeline::kRowWarps) {
    Pipeline::give_up_registers();
    if (warp < Pipeline::kRowWarps + Pipeline::kLoaders) {
      pipeline.produce(warp - Pipeline::kRowWarps, arguments);
    } else {
      report_bad_sequences<Features>(job, lane_index(), kWarpThreads);
    }
    return;
  }
  Pipeline::take_registers();
  PingPongBarrier().begin();
  for_each_attention_item<Tile>(
      job, [&](const AttentionItem& item) { WgmmaAttention<Tile>(job, item, pipeline).run(); });
  PingPongBarrier().end();
}

}  // namespace kernelc::cuda
