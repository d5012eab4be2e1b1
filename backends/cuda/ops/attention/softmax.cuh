// The masks and the online softmax of 16 rows, in base 2, and the weights as an operand of the second product. The
// kernels on mma.sync and wgmma hold scores as a SumFragment, and so share this.
#pragma once

#include "backends/cuda/ops/attention/scores.cuh"
#include "backends/cuda/ops/attention/tiles.cuh"

namespace kernelc::cuda {

KC_HD float power_of_two(float x) {
  float result;
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(result) : "f"(x));
  return result;
}

// Calls visit(sum, half, i) for each of a thread's sums, with the arguments of SumFragment::at.
template <int Blocks, class Visit>
KC_HD void for_each_sum(SumFragment<float, Blocks>& x, const Visit& visit) {
#pragma unroll
  for (int i = 0; i < 4 * Blocks; ++i) visit(x.blocks[i / 4][i % 4], i % 4 / 2, i / 4 * 2 + i % 2);
}

// One number for each of a thread's two rows.
struct RowPair {
  float of[2];
};

template <int Blocks>
KC_HD void scale_rows_by(SumFragment<float, Blocks>& x, RowPair factors) {
  for_each_sum(x, [&](float& sum, int half, int /*i*/) { sum *= factors.of[half]; });
}

// For a whole warp.
KC_HD bool changes_some_row(RowPair factors) {
  return __any_sync(kWholeWarp, factors.of[0] != 1 || factors.of[1] != 1);
}

// A key's weight is 2^(score - base). `total` sums those of this thread's columns.
struct SoftmaxState {
  RowPair base{kMinusInfinity, kMinusInfinity};
  RowPair total{};

  // While a row has seen nothing, its scores are all minus infinity, and their weights must be 0 and not NaN.
  KC_HD float finite_base(int half) const { return base.of[half] == kMinusInfinity ? 0 : base.of[half]; }

  // Returns the factor for what was summed under the old base.
  KC_HD float raise(int half, float wanted, float slack = 0) {
    const bool raises = wanted - base.of[half] > slack;
    const float factor = raises ? power_of_two(base.of[half] - wanted) : 1;
    base.of[half] = raises ? wanted : base.of[half];
    total.of[half] *= factor;
    return factor;
  }
};

// The exponent's FMA does not round the product, so a huge score could exceed its own rounded maximum by a lot.
KC_HD bool is_huge_score(float top) { return fabsf(top) > 65536; }

template <class Tile>
class OnlineSoftmax {
 public:
  using Scores = typename Tile::Scores;

  OnlineSoftmax() = default;

  // `row` is the first of the 16.
  KC_HD OnlineSoftmax(const AttentionArguments& job, const AttentionItem& item, int row)
      : job_(&job),
        item_(&item),
        row_(row),
        unmasked_(keys_visible_to_all(job, item.mask, row, Scores::kRows)),
        scale_(product_scale<Tile>(job, job.scale)) {}

  // Turns the products with the tile that starts at `key` into weights. Returns the factors for the sums so far.
  KC_HD RowPair weigh(Scores& scores, int key, bool is_biased) {
    return exponentiate(scores, key, score(scores, key, is_biased));
  }

  // The two steps of that. The first returns the scale that the scores still lack.
  KC_HD float score(Scores& scores, int key, bool is_biased) const {
    const auto tile = [&] { return ScoreTile<Tile, Layout>(*job_, *item_, row_, key, scores); };
    float scale = scale_;
    if constexpr (Tile::kHasExpr) scale = tile().evaluate();
    // Otherwise the scale waits for the exponent's FMA, which needs it to keep the order of the scores.
    if (!(scale > 0)) apply(scale, scores);
    if constexpr (Tile::kHasBias) {
      if (is_biased) scale = tile().add_bias(scale);
    }
    return scale;
  }

  KC_HD RowPair exponentiate(Scores& scores, int key, float scale) {
    if (!unmasked_.holds(key, Tile::kKeys)) mask(scores, key);
    const RowPair top = row_maxima(scores, scale);
    if (is_huge_score(top.of[0]) || is_huge_score(top.of[1])) apply(scale, scores);

    RowPair factors;
    RowPair offsets;
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      factors.of[half] = state_.raise(half, __fadd_ru(top.of[half], -Tile::kTopExponent));
      offsets.of[half] = -state_.finite_base(half);
    }
    for_each_sum(scores, [&](float& score, int half, int /*i*/) {
      score = power_of_two(__fmaf_rn(score, scale, offsets.of[half]));
      state_.total.of[half] += score;
    });
    return factors;
  }

  KC_HD const SoftmaxState& state() const { return state_; }

 private:
  struct Layout {
    using Scores = typename Tile::Scores;
    static constexpr int kRows = 2;
    static constexpr int kInRow = Scores::kInRow;
    static constexpr int kRun = 2;
    static constexpr int kPitch = 8;

    KC_HD static int row(int half) { return Scores::row(half); }
    KC_HD static int first_key() { return Scores::column(0); }
    KC_HD static float& at(Scores& scores, int half, int i) { return scores.blocks[i / 2][2 * half + i % 2]; }
  };

  KC_HD static void apply(float& scale, Scores& scores) {
    for_each_sum(scores, [&](float& score, int /*half*/, int /*i*/) { score = scaled_score<Tile>(score, scale); });
    scale = 1;
  }

  // By selection, since a hidden score may be NaN.
  KC_HD void mask(Scores& scores, int key) const {
    const IndexRange visible[] = {visible_keys(*job_, item_->mask, row_ + Scores::row(0)),
                                  visible_keys(*job_, item_->mask, row_ + Scores::row(1))};
    const int own_key = key + Scores::column(0);
    for_each_sum(scores, [&](float& score, int half, int i) {
      const uint32_t place = own_key - visible[half].first + (i / 2 * 8 + i % 2);
      if (place >= static_cast<uint32_t>(visible[half].end - visible[half].first)) score = kMinusInfinity;
    });
  }

  KC_HD static RowPair row_maxima(Scores& scores, float scale) {
    RowPair top{kMinusInfinity, kMinusInfinity};
    for_each_sum(scores, [&](float score, int half, int /*i*/) { top.of[half] = fmaxf(top.of[half], score); });
#pragma unroll
    for (float& x : top.of) {
      x = fmaxf(x, __shfl_xor_sync(kWholeWarp, x, 1));
      x = scaled_score<Tile>(fmaxf(x, __shfl_xor_sync(kWholeWarp, x, 2)), scale);
    }
    return top;
  }

  SoftmaxState state_;
  const AttentionArguments* job_;
  const AttentionItem* item_;
  int row_;
  IndexRange unmasked_;
  float scale_;
};

// The weights in the inputs' type, as the A operand that mma.sync and wgmma take from registers.
template <class Tile>
struct PackedWeights {
  uint32_t slices[Tile::kKeySlices][4];

  KC_HD void pack(const typename Tile::Scores& weights) {
    round(weights);
    arrange();
  }

  // The two steps of packing. The second needs no registers but these.
  KC_HD void round(const typename Tile::Scores& weights) {
#pragma unroll
    for (int i = 0; i < 2 * Tile::kKeySlices; ++i) {
      uint32_t* words = &slices[i / 2][i % 2 * 2];
      if constexpr (Tile::k8Bit) {
        words[0] = four_bytes(weights.blocks[2 * i]);
        words[1] = four_bytes(weights.blocks[2 * i + 1]);
      } else {
        words[0] = narrow_pair<typename Tile::Half>(weights.blocks[i][0], weights.blocks[i][1]);
        words[1] = narrow_pair<typename Tile::Half>(weights.blocks[i][2], weights.blocks[i][3]);
      }
    }
  }

  KC_HD void arrange() {
#pragma unroll
    for (int i = 0; Tile::k8Bit && i < 2 * Tile::kKeySlices; ++i) {
      uint32_t* words = &slices[i / 2][i % 2 * 2];
      exchange(words[0], words[1], words[0], words[1]);
    }
  }

  // As shift_down.
  KC_HD void drop_first_slice() {
#pragma unroll
    for (int i = 0; i < 4 * (Tile::kKeySlices - 1); ++i) slices[i / 4][i % 4] = slices[i / 4 + 1][i % 4];
  }

 private:
  KC_HD static uint32_t four_bytes(const float (&block)[4]) {
    return narrow_four<E4M3>(block[0], block[1], block[2], block[3]);
  }

  // Lane t of a quad has keys 2t and 2t + 1 of each of two blocks, for both rows. It needs keys 4t to 4t + 3.
  KC_HD static void exchange(uint32_t first_block, uint32_t second_block, uint32_t& upper, uint32_t& lower) {
    const int t = lane_index() % 4;
    const int source = t % 2 * 2 + t / 2;
    const uint32_t a = __shfl_sync(kWholeWarp, t % 2 == 0 ? first_block : second_block, source, 4);
    const uint32_t b = __shfl_sync(kWholeWarp, t % 2 == 0 ? second_block : first_block, source ^ 1, 4);
    upper = __byte_perm(a, b, t < 2 ? 0x5410 : 0x1054);
    lower = __byte_perm(a, b, t < 2 ? 0x7632 : 0x3276);
  }
};

// Adds a run's products of 8-bit operands on the FP32 units. Its columns are the lines of `right`. If there are
// blocks, it applies their scales, and those of the two rows.
template <class Tile, int Blocks, class Right>
KC_HD void add_run(SumFragment<float, Blocks>& sums, const SumFragment<float, Blocks>& products, const Right& right,
                   int run, float2 rows = {1, 1}) {
  if constexpr (Tile::kHasBlocks) {
    const uint32_t scales = right.scale(run, sums.column(0));
#pragma unroll
    for (int i = 0; i < Blocks; ++i) {
      add_scaled(products.blocks[i], rows, load_shared<float2>(scales + i * 8 * int{sizeof(float)}),
                 sums.blocks[i]);
    }
  } else {
    sums.add(products);
  }
}

// The scores of 8-bit operands, for the 16 rows from `line` of the tile. multiply(run) gives one run's products.
template <class Tile, class Queries, class Keys, class Multiply>
KC_HD typename Tile::Scores score_in_runs(const Queries& q, int line, const Keys& k, const Multiply& multiply) {
  using Scores = typename Tile::Scores;
  // Adding to minus zero changes nothing, so the compiler leaves it out.
  Scores scores;
  for_each_sum(scores, [](float& score, int /*half*/, int /*i*/) { score = -0.0F; });
#pragma unroll 1
  for (int run = 0; run < Tile::kHeadRuns; ++run) {
    const auto scale = [&](int half) {
      return Tile::kHasBlocks ? load_shared<float>(q.scale(run, line + Scores::row(half))) : 1;
    };
    add_run<Tile>(scores, multiply(run), k, run, {scale(0), scale(1)});
  }
  return scores;
}

}  // namespace kernelc::cuda
