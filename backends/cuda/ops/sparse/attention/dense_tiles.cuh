// Attention on a pattern's dense tiles, by the buffers and products of the dense kernel on mma.sync. A block takes
// one head of a tile row, and a warp two of its windows.
//
// It runs first, and marks each window that it finishes. It leaves unmarked one whose sums are not finite, since a
// weight of 0 passes on a NaN, and one whose scores are too large for the exponent's FMA.
#pragma once

#include "backends/cuda/ops/attention/products.cuh"
#include "backends/cuda/ops/sparse/attention/attention.cuh"

namespace kernelc::cuda::sparse {

template <class Types, int Head, int Values>
class TileRowAttention {
 public:
  KC_HD TileRowAttention(const AttentionArguments& job, const DenseTiles& tiles, int32_t tile_row, int head)
      : job_(job),
        tiles_(tiles),
        first_row_(tile_row * kDenseRows),
        head_(head),
        line_(warp_index() * kStrips * kWindowRows) {}

  // The whole block must call it. Returns a bit for each of the warp's windows that is finished.
  KC_HD uint32_t run(const Range& tiles) {
    const uint32_t end = tiles.end * kTileSteps;
    Step next = fetch(tiles.begin * kTileSteps);
    load(buffers_.q(), job_.q, first_row_, job_.targets.rows);
    load(buffers_.k(), job_.k, next.key(), job_.columns);
#pragma unroll 1
    for (bool has_next = true; has_next;) {
      const Step step = next;
      has_next = step.index + 1 < end;
      next = fetch(has_next ? step.index + 1 : step.index);
      attend(step, next, has_next);
    }
    uint32_t finished = 0;
#pragma unroll 1
    for (int strip = 0; strip < kStrips; ++strip) {
      finished |= finish(first_row_ + line_ + strip * kWindowRows) ? 1U << strip : 0;
      shift_down(states_);
      shift_down(sums_);
    }
    return finished;
  }

 private:
  static constexpr bool kIsF16 = kSameType<typename Types::Element, F16>;
  using Shape =
      AttentionTile<kIsF16 ? AttentionInputs::kF16 : AttentionInputs::kBf16, Head, Values, kDenseRows, false>;
  using Scores = typename Shape::Scores;
  static constexpr int kStrips = kDenseWindows / kWarps;
  using Products = MmaAttentionProducts<Shape, kStrips>;
  static_assert(kThreads == AttentionShape::kMmaThreads && kStrips == 2);

  // Large heads leave registers for the scores of only half a tile.
  static constexpr int kTileSteps = kDenseColumns / Shape::kKeys;
  static constexpr int kStepParts = TileMap::kParts / kTileSteps;
  // As by windows, a row's largest weight is lifted so that its small ones keep their bits in f16.
  static constexpr float kLiftBits = kIsF16 ? RowWeights<Types>::kLiftBits : 0;

  struct Step {
    uint32_t index;
    uint32_t column;             // of its tile
    uint32_t parts[kStepParts];  // each a TileMap::Part

    // Worked out at each use, so that nothing waits for the loads of `fetch`.
    KC_HD uint32_t key() const { return column + index % kTileSteps * Shape::kKeys; }
  };

  KC_HD Step fetch(uint32_t index) const {
    const void* format = job_.work.format;
    Step step{index, static_cast<uint32_t>(tiles_.columns.in(format)[index / kTileSteps])};
    const auto* parts = reinterpret_cast<const uint32_t*>(tiles_.maps.in(format)) + threadIdx.x;
#pragma unroll
    for (int i = 0; i < kStepParts; ++i) step.parts[i] = parts[(uint64_t{index} * kStepParts + i) * kThreads];
    return step;
  }

  template <class To>
  KC_HD void load(const To& to, const Features& x, uint32_t first, int32_t rows) const {
    using T = typename Types::Element;
    const HeadTensor tensor{.row_stride = x.row_stride * int64_t{sizeof(T)}, .alignment = kVectorBytes};
    const auto source = strided_source(tensor, reinterpret_cast<const uint8_t*>(x.at<T>(first, head_)),
                                       {0, static_cast<int>(rows - first)}, x.size);
    const uint32_t thread = loading_thread();
    if (!to.template load_if_whole<kThreads>(thread, source)) to.template load<kThreads>(thread, source);
  }

  // Each barrier says both that one buffer is full and that every warp is done with the other.
  KC_HD void attend(const Step& step, const Step& next, bool has_next) {
    const bool has_entries = __any_sync(kWholeWarp, (step.parts[0] | step.parts[kStepParts - 1]) != 0);
    Scores scores[kStrips] = {};
    await_tile_loads();
    load(buffers_.v(), job_.v, step.key(), job_.columns);
    if (has_entries) Products::score(scores, buffers_, line_);
    await_tile_loads();
    if (has_next) load(buffers_.k(), job_.k, next.key(), job_.columns);
    if (!has_entries) return;
    const float scale = work_on(scores);
    if (__any_sync(kWholeWarp, (step.parts[0] & step.parts[kStepParts - 1]) != ~0U)) mask(step, scores);
    RowPair factors[kStrips];
#pragma unroll
    for (int strip = 0; strip < kStrips; ++strip) factors[strip] = weigh(states_[strip], scale, scores[strip]);
#pragma unroll
    for (int strip = 0; strip < kStrips; ++strip) {
      if (changes_some_row(factors[strip])) scale_rows_by(sums_[strip], factors[strip]);
    }
    Products::gather(sums_, scores, buffers_);
  }

  // Applies the fused expression. Returns a positive factor that is left to apply, for scores in base 2.
  KC_HD float work_on(Scores (&scores)[kStrips]) const {
    if (Types::kPlainScores && job_.plain_scale > 0) return job_.plain_scale;
    Score<Types> expression(job_, 0, head_);
#pragma unroll
    for (Scores& strip : scores) {
      for_each_sum(strip, [&](float& score, int /*half*/, int /*i*/) { score = expression.of(score); });
    }
    return kLog2E;
  }

  // By selection, since an absent entry's score may be NaN.
  KC_HD static void mask(const Step& step, Scores (&scores)[kStrips]) {
#pragma unroll
    for (int i = 0; i < kStepParts * 32; ++i) {
      float& score = scores[i / 16 % 2].blocks[i / 32 * 4 + i % 16 / 4][i % 4];
      if ((step.parts[i / 32] & 1U << i % 32) == 0) score = minus_infinity();
    }
  }

  // Returns the factors for the sums so far.
  KC_HD static RowPair weigh(SoftmaxState& state, float scale, Scores& scores) {
    RowPair top{scores.at(0, 0), scores.at(1, 0)};
    for_each_sum(scores, [&](float score, int half, int i) {
      if (i > 0) top.of[half] = fmaxf(top.of[half], score);
    });
    RowPair factors;
    RowPair offsets;
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      factors.of[half] = state.raise(half, __fmaf_rn(maximum_of_lanes(top.of[half], kRowLanes), scale, -kLiftBits));
      offsets.of[half] = -state.finite_base(half);
    }
    for_each_sum(scores, [&](float& score, int half, int /*i*/) {
      score = power_of_two(__fmaf_rn(score, scale, offsets.of[half]));
      state.total.of[half] += score;
    });
    return factors;
  }

  // For the first strip.
  KC_HD bool finish(uint32_t first_row) {
    const SoftmaxState& state = states_[0];
    float probe = state.total.of[0] * 0 + state.total.of[1] * 0;
    for_each_sum(sums_[0], [&](float sum, int /*half*/, int /*i*/) { probe = __fmaf_rn(sum, 0, probe); });
    const bool is_huge = is_huge_score(state.finite_base(0)) || is_huge_score(state.finite_base(1));
    if (__any_sync(kWholeWarp, probe != 0 || is_huge)) return false;
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const Norm<float> norm{state.base.of[half] * (1 / kLog2E), sum_of_lanes(state.total.of[half], kRowLanes)};
      const uint32_t row = first_row + Scores::row(half);
      if (row >= static_cast<uint32_t>(job_.targets.rows)) continue;
      const Destination to{false, static_cast<int32_t>(row), head_};
      const float factor = to.close(job_.targets, norm, lane_index() % kRowLanes == 0);
#pragma unroll
      for (int i = 0; i < Shape::Sums::kInRow; i += 2) {
        to.store_sums<typename Types::Out, 2, true>(job_.targets, Shape::Sums::column(i),
                                                    [&](int j) { return sums_[0].at(half, i + j) * factor; });
      }
    }
    return true;
  }

  const AttentionArguments& job_;
  const DenseTiles& tiles_;
  uint32_t first_row_;
  int head_;
  int line_;
  AttentionBuffers<Shape> buffers_{dynamic_shared_address()};
  SoftmaxState states_[kStrips];
  typename Shape::Sums sums_[kStrips] = {};
};

// A block can't share a tile row. So one that is long, and a large share of all the work, is left to the windows,
// which are cut into pieces. The limits are constants so that every device gives the same bits.
KC_HD bool is_for_one_block(uint32_t tiles, uint32_t all_tiles, int heads) {
  constexpr uint32_t kShort = 32;
  constexpr uint64_t kLeastShares = 64;
  return tiles > 0 && (tiles <= kShort || tiles * kLeastShares <= uint64_t{all_tiles} * heads);
}

// The grid has a block for each head of each tile row.
template <class Types, int Head, int Values>
__global__ void __launch_bounds__(kThreads, 2) attention_tiles(const __grid_constant__ AttentionArguments job) {
  await_prior_grids();
  const DenseTiles tiles = job.work.format->tiles;
  const uint32_t heads = job.work.heads;
  // From the last tile row, which is the longest under a causal mask.
  const uint32_t item = gridDim.x - 1 - blockIdx.x;
  const auto tile_row = static_cast<int32_t>(item / heads);
  const auto head = static_cast<int32_t>(item % heads);
  const Range own = tiles.count == 0 ? Range{} : tiles.rows.in(job.work.format)[tile_row];
  uint32_t finished = 0;
  if (is_for_one_block(own.end - own.begin, tiles.count, heads)) {
    finished = TileRowAttention<Types, Head, Values>(job, tiles, tile_row, head).run(own);
  }
  if (lane_index() < 2) {
    const int window = tile_row * kDenseWindows + threadIdx.x / kWarpThreads * 2 + lane_index();
    job.finished.of(window, head) = finished >> lane_index() & 1;
  }
}

}  // namespace kernelc::cuda::sparse
