// The masks and the online softmax on sm_100, where a thread has a whole row and so needs no shuffles.
//
// There the special-function unit would take as long for the exponentials as the tensor cores for both products. So
// some are polynomials on the FP32 units, as in FlashAttention-4, and the arithmetic takes two scores at a time.
#pragma once

#include "backends/cuda/device/ptx/float_pair.cuh"
#include "backends/cuda/device/ptx/tcgen05.cuh"
#include "backends/cuda/ops/attention/softmax.cuh"

namespace kernelc::cuda {

// 2^x for x below 128, with a relative error of at most 1.1e-4 at degree 3 and 3e-6 at degree 4. It is exact for a
// whole x, 0 below -126.5, and NaN for NaN.
template <int Degree>
KC_HD float2 powers_of_two_by_polynomial(float2 x) {
  static_assert(Degree == 3 || Degree == 4);
  // Minimax fits to 2^f on [-1/2, 1/2] whose constant term is 1, from the linear term up.
  constexpr float kCubic[] = {0.693282962F, 0.242211178F, 0.0550088473F, 0};
  constexpr float kQuartic[] = {0.693124175F, 0.240240991F, 0.0559064634F, 0.00958286226F};
  // Adding it rounds x to a whole number, whose biased exponent is then in the sum's low bits.
  constexpr float kRounder = 0x1.8p23F + 127;
  asm("max.NaN.f32 %0, %0, %2; max.NaN.f32 %1, %1, %2;" : "+f"(x.x), "+f"(x.y) : "f"(-127.0F));
  const float2 rounded = add_pairs(x, both(kRounder));
  const float2 fraction = subtract_pairs(x, subtract_pairs(rounded, both(kRounder)));
  const auto coefficient = [&](int power) { return both((Degree == 3 ? kCubic : kQuartic)[power - 1]); };
  float2 sum = coefficient(Degree);
#pragma unroll
  for (int power = Degree - 1; power > 0; --power) sum = fma_pairs(sum, fraction, coefficient(power));
  const auto whole_power = [](float biased) { return __uint_as_float(__float_as_uint(biased) << 23); };
  return multiply_pairs(fma_pairs(sum, fraction, both(1)), {whole_power(rounded.x), whole_power(rounded.y)});
}

// One row's `Count` columns of tensor memory.
template <int Count>
struct LaneRow {
  static constexpr int kPiece = tcgen05::LaneWords::kColumns;
  static constexpr int kPairs = Count / 2;
  static_assert(Count % kPiece == 0);

  tcgen05::LaneWords pieces[Count / kPiece];

  KC_HD float& operator[](int i) { return pieces[i / kPiece].blocks[i % kPiece / 4][i % 4]; }
  KC_HD float2 pair(int i) { return {(*this)[2 * i], (*this)[2 * i + 1]}; }

  // Replaces each pair of neighbours by change(pair, its index).
  template <class Change>
  KC_HD void change_pairs(const Change& change) {
#pragma unroll
    for (int i = 0; i < kPairs; ++i) {
      const float2 changed = change(pair(i), i);
      (*this)[2 * i] = changed.x;
      (*this)[2 * i + 1] = changed.y;
    }
  }

  KC_HD void fill(float value) {
#pragma unroll
    for (int i = 0; i < Count; ++i) (*this)[i] = value;
  }

  KC_HD void scale_by(float factor) {
    change_pairs([&](float2 x, int /*i*/) { return multiply_pairs(x, both(factor)); });
  }

  // These two are for a whole warp.
  KC_HD static LaneRow load(uint32_t address) {
    LaneRow row;
#pragma unroll
    for (int i = 0; i < Count / kPiece; ++i) tcgen05::load_lanes(address + i * kPiece, row.pieces[i]);
    return row;
  }
  KC_HD void store(uint32_t address) const {
#pragma unroll
    for (int i = 0; i < Count / kPiece; ++i) tcgen05::store_lanes(address + i * kPiece, pieces[i]);
  }
};

// For a whole warp. For each tile of keys, call raise and then weigh.
template <class Tile>
class RowSoftmax {
 public:
  using Scores = LaneRow<Tile::kKeys>;
  // The bits of the weights in the inputs' type.
  using Weights = LaneRow<Tile::kKeys * Tile::kBytes / 4>;

  // `row` is the warp's first.
  KC_HD RowSoftmax(const AttentionArguments& job, const AttentionItem& item, int row)
      : job_(job),
        item_(item),
        row_(row),
        visible_(visible_keys(job, item.mask, row + lane_index())),
        scale_(product_scale<Tile>(job, job.scale)) {}

  // Masks the products with the tile that starts at `key`, and raises the base as far as they need. Returns the
  // factor for the sums so far. OnlineSoftmax::score says when the scale can't wait.
  KC_HD float raise(Scores& scores, int key, bool is_biased) {
    const auto tile = [&] { return ScoreTile<Tile, Layout>(job_, item_, row_, key, scores); };
    pending_scale_ = scale_;
    if constexpr (Tile::kHasExpr) pending_scale_ = tile().evaluate();
    if (!(pending_scale_ > 0)) apply_scale(scores);
    if constexpr (Tile::kHasBias) {
      if (is_biased) pending_scale_ = tile().add_bias(pending_scale_);
    }
    if (__any_sync(kWholeWarp, !visible_.holds(key, Tile::kKeys))) mask(scores, key);
    const float top = scaled_score<Tile>(maximum(scores), pending_scale_);
    if (is_huge_score(top)) apply_scale(scores);
    return state_.raise(0, __fadd_ru(top, -Tile::kTopExponent), kSlack);
  }

  // It spoils the scores.
  KC_HD Weights weigh(Scores& scores) {
    const float offset = -state_.finite_base(0);
    float2 totals[2] = {};
    scores.change_pairs([&](float2 score, int i) {
      const float2 weight = exponentials(fma_pairs(score, both(pending_scale_), both(offset)), i);
      totals[i % 2] = i < 2 ? weight : add_pairs(totals[i % 2], weight);
      return weight;
    });
    const float2 total = add_pairs(totals[0], totals[1]);
    state_.total.of[0] += total.x + total.y;
    return packed(scores);
  }

  // Of the 16 rows from lane `first`, as the threads of a SumFragment would hold it.
  KC_HD SoftmaxState state_of_rows(int first) const {
    SoftmaxState rows;
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const int lane = first + Tile::Sums::row(half);
      const float total = __shfl_sync(kWholeWarp, state_.total.of[0], lane);
      rows.base.of[half] = __shfl_sync(kWholeWarp, state_.base.of[0], lane);
      rows.total.of[half] = Tile::Sums::column(0) == 0 ? total : 0;
    }
    return rows;
  }

 private:
  // Rescaling the sums takes a trip through registers, so a base stays put until the weights would pass 256. In
  // E4M3 they reach that anyway.
  static constexpr float kSlack = Tile::k8Bit ? 0 : 8;

  struct Layout {
    using Scores = LaneRow<Tile::kKeys>;
    static constexpr int kRows = 1;
    static constexpr int kInRow = Tile::kKeys;
    // What one load brings of the bias.
    static constexpr int kRun = 16 / sizeof(typename Either<Tile::kHasBias, typename Tile::Bias, float>::Type);
    static constexpr int kPitch = kRun;

    KC_HD static int row(int /*r*/) { return lane_index(); }
    KC_HD static int first_key() { return 0; }
    KC_HD static float& at(Scores& scores, int /*r*/, int i) { return scores[i]; }
  };

  KC_HD static float2 exponentials(float2 x, int pair) {
    // sm_103's special-function units are twice as fast, and sm_110 takes two instructions for a pair. The degree
    // keeps the error under a thirtieth of the weight's own rounding.
    if (__CUDA_ARCH__ == 1000 && pair % 4 == 2)
      return powers_of_two_by_polynomial<Tile::kElement == Element::kF16 ? 4 : 3>(x);
    return {power_of_two(x.x), power_of_two(x.y)};
  }

  KC_HD void apply_scale(Scores& scores) {
    if constexpr (Tile::kAddsBias || Tile::kHasExpr) {
#pragma unroll
      for (int i = 0; i < Tile::kKeys; ++i) scores[i] = scaled_score<Tile>(scores[i], pending_scale_);
    } else {
      scores.scale_by(pending_scale_);
    }
    pending_scale_ = 1;
  }

  // By selection, since a hidden score may be NaN. One instruction moves several bits of a word to predicates.
  KC_HD void mask(Scores& scores, int key) const {
    const auto bits_from = [](int place) { return __funnelshift_lc(0, ~0U, numerics::greater(place, 0)); };
#pragma unroll
    for (int first = 0; first < Tile::kKeys; first += 32) {
      const uint32_t seen = bits_from(visible_.first - key - first) & ~bits_from(visible_.end - key - first);
#pragma unroll
      for (int i = 0; i < 32; ++i) {
        if ((seen & 1U << i) == 0) scores[first + i] = kMinusInfinity;
      }
    }
  }

  // ptxas makes one instruction of each two nested maxima. Several chains hide its latency.
  KC_HD static float maximum(Scores& scores) {
    float tops[] = {kMinusInfinity, kMinusInfinity, kMinusInfinity, kMinusInfinity};
#pragma unroll
    for (int i = 0; i < Scores::kPairs; ++i)
      tops[i % 4] = fmaxf(fmaxf(tops[i % 4], scores[2 * i]), scores[2 * i + 1]);
    return fmaxf(fmaxf(fmaxf(tops[0], tops[1]), tops[2]), tops[3]);
  }

  KC_HD static Weights packed(Scores& x) {
    Weights words;
#pragma unroll
    for (int i = 0; i < 2 * Weights::kPairs; ++i) {
      if constexpr (Tile::k8Bit) {
        words[i] = __uint_as_float(narrow_four<E4M3>(x[4 * i], x[4 * i + 1], x[4 * i + 2], x[4 * i + 3]));
      } else {
        words[i] = __uint_as_float(narrow_pair<typename Tile::Half>(x[2 * i], x[2 * i + 1]));
      }
    }
    return words;
  }

  const AttentionArguments& job_;
  const AttentionItem& item_;
  int row_;
  SoftmaxState state_;  // the row is its upper half
  IndexRange visible_;
  float scale_;
  float pending_scale_ = 1;
};

}  // namespace kernelc::cuda
