// Chooses, from the data, how many moduli to use and how to scale each row. docs/guide/accuracy.md gives the
// reasoning.
//
// A row's *budget* is the logarithm of the 2-norm that it may have once it is scaled to integers. A complex
// row is a real one of both its parts, so `size_k` is always real_terms().
#pragma once

#include "numerics/ozaki/row_summary.hpp"
#include "numerics/ozaki/scheme.hpp"

namespace kernelc::numerics {

// A scaled entry fits in this many limbs, with its sign.
inline constexpr int kEntryLimbs = 3;
inline constexpr int kMaxBudget = (32 * kEntryLimbs - 2) * kBit;

// The guard allows this many units of roundoff, relative to |A||B|. That leaves the contract's other two for the
// final rounding and for second-order terms, which the cap keeps small.
KC_HD int64_t allowed_roundoffs(int64_t size_k) { return lesser(size_k, int64_t{1} << 26); }

// Bounds the row's 2-norm. Under Contract::kBits, that is after rounding, which adds up to half a step to each
// entry.
KC_HD int norm_logarithm(const Scheme& scheme, const RowSummary& row) {
  constexpr int kHalf = RowSummary::kSumBits / 2;
  uint64_t squares = row.sum_of_squares;
  if (scheme.contract == Contract::kBits) {
    const int step = greater(kHalf - scheme.bits, 0);
    squares += (((row.sum >> kHalf) + 1) << step) + (uint64_t{row.nonzeros} << (2 * step));
  }
  return kBit * (row.top - kHalf) + (log2_above(squares) + 1) / 2;
}

// Scaling by 2^shift leaves nothing that the contract wants kept below the units' place.
KC_HD int lossless_shift(const Scheme& scheme, const RowSummary& row) {
  return scheme.contract == Contract::kBits ? lesser(-row.lowest_bit, scheme.bits - row.top) : -row.lowest_bit;
}

// Scaling by 2^shift keeps each entry's relative error within half of `roundoffs` units of roundoff.
KC_HD int relative_shift(const RowSummary& row, int64_t roundoffs) {
  return lesser(-row.lowest_bit, 54 - row.smallest - bit_length(roundoffs));
}

// What the rows of one operand need. Merging is exact, so its order doesn't matter.
struct Demand {
  int64_t spread_sum =
      0;  // over dense rows, of log2(rms / mean magnitude): 0.33 for normal data, 2 or so for heavy tails
  int64_t dense_rows = 0;
  int32_t lossless = 0;  // the budget at which no row loses anything
  int32_t relative = 0;  // the budget at which every row meets the standard contract, whatever it is multiplied by
  int32_t sparse = 0;    // the budget at which mostly zero rows are as accurate as in a loop that skips the zeros
  int32_t most_zeros = 0;  // in a row that is not all zeros
  int32_t uneven = 0;      // 1 if some row's head is a poor sample of it

  KC_HD void add(const Scheme& scheme, const RowSummary& row, int64_t size_k) {
    if (row.nonzeros == 0 || row.non_finite != 0) return;
    const int norm = norm_logarithm(scheme, row);
    lossless = greater(lossless, norm + kBit * lossless_shift(scheme, row));
    relative = greater(relative, norm + kBit * relative_shift(row, allowed_roundoffs(size_k)));
    most_zeros = greater(most_zeros, static_cast<int32_t>(size_k - row.nonzeros));
    const int sum = log2_below(row.sum) + kBit * (row.top - RowSummary::kSumBits);
    const int spread = greater(norm + log2_below(size_k) / 2 - sum, 0);
    const uint64_t fair_head = row.sum / greater<uint64_t>(size_k / real_terms(scheme, kHeadTerms), 1);
    if (spread > kBit || 2 * row.head_sum < fair_head) uneven = 1;
    if (4 * int64_t{row.nonzeros} < size_k) {
      sparse = greater(sparse, norm + kBit * relative_shift(row, allowed_roundoffs(row.nonzeros)));
    } else {
      spread_sum += spread;
      ++dense_rows;
    }
  }

  KC_HD void merge(const Demand& other) {
    spread_sum += other.spread_sum;
    dense_rows += other.dense_rows;
    lossless = greater(lossless, other.lossless);
    relative = greater(relative, other.relative);
    sparse = greater(sparse, other.sparse);
    most_zeros = greater(most_zeros, other.most_zeros);
    uneven |= other.uneven;
  }

  KC_HD int mean_spread() const { return dense_rows == 0 ? 0 : static_cast<int>(spread_sum / dense_rows); }
};

struct Choice {
  int32_t count;      // of moduli; 0 if a sample showed that residues would be wasted (sample.hpp)
  int32_t budget[2];  // of a's rows and of b's
  // The guard's two extra products (guard.hpp). That of magnitudes covers the first `magnitude_terms` terms: none,
  // kHeadTerms, or all. That of patterns covers none or all. A complex term counts once.
  int32_t magnitude_terms;
  int32_t pattern_terms;

  KC_HD bool skips() const { return count == 0; }
};

KC_HD int products_taken(const Scheme& scheme, const Choice& choice) {
  const int guards = (choice.magnitude_terms > 0 ? 1 : 0) + (choice.pattern_terms > 0 ? 1 : 0);
  // In a guard product, each part of a meets each part of b.
  return products_before(scheme, choice.count) + guards * parts_of(scheme) * parts_of(scheme);
}

// The budget at which dense random data has no more error than in a plain loop, and passes the guard. The constants
// are fitted to the data of tests/numerics/method_test.cpp. They decide speed and typical error, never the bound.
KC_HD int dense_budget(const Demand& a, const Demand& b, int64_t size_k) {
  const int spread = a.mean_spread() + b.mean_spread();
  const int length = log2_below(greater<int64_t>(size_k, 1));
  // The spreads add up to `length` when one entry dominates each row, however much it does. So it is the closeness
  // to that ceiling that tells heavy tails from very heavy ones.
  const int dominance = kBit * spread / greater(length - spread, kBit / 4);
  const int for_tails = greater(3 * (spread - 2 * kBit) / 2, 5 * dominance - 2 * kBit);
  const int like_a_loop = kLoopBudget + greater(for_tails, 0);
  const int past_the_guard = 56 * kBit + spread - length / 2;
  return greater(like_a_loop, past_the_guard);
}

// Beyond this, the head's share of |A||B| is too small for the guard.
inline constexpr int64_t kMostTermsForHead = 16384;

KC_HD int useful_budget(const Demand& side) { return lesser(side.lossless, int{kMaxBudget}); }

KC_HD int wanted_budget(const Scheme& scheme, const Demand& side, const Demand& other, int64_t size_k) {
  if (rounds_once(scheme.contract)) return useful_budget(side);
  if (scheme.contract == Contract::kNormwise) return lesser(useful_budget(side), int{kLoopBudget});
  return lesser(useful_budget(side), greater(dense_budget(side, other, size_k), side.sparse));
}

// The count and the budgets, when neither operand has been split yet.
KC_HD Choice share_capacity(const Scheme& scheme, const Demand& a, const Demand& b, int64_t size_k) {
  const int want_a = wanted_budget(scheme, a, b, size_k);
  const int want_b = wanted_budget(scheme, b, a, size_k);
  Choice choice{count_for(scheme, want_a + want_b)};
  const int capacity = scheme.capacity[choice.count - 1];
  // What is left over is shared equally, and a shortfall is taken from the side that wants more. Either way, a side
  // passes on what it can't use.
  const int surplus = capacity - want_a - want_b;
  const int share_a =
      surplus >= 0 ? want_a + surplus / 2 : greater(lesser(want_a, capacity / 2), capacity - want_b);
  choice.budget[1] = lesser(useful_budget(b), capacity - lesser(useful_budget(a), share_a));
  choice.budget[0] = lesser(useful_budget(a), capacity - choice.budget[1]);
  return choice;
}

// A prepared operand has the budget that it would get beside an operand like itself. Its summary is kept, so this
// can be worked out again at each call.
KC_HD int prepared_budget(const Scheme& scheme, const Demand& side, int64_t size_k) {
  return share_capacity(scheme, side, side, size_k).budget[0];
}

// It was split for the whole list, so the count can still follow the other operand.
KC_HD Choice fit_beside_prepared(const Scheme& scheme, const Demand& a, const Demand& b, int64_t size_k) {
  const bool first = scheme.prepared == Prepared::kA;
  const Demand prepared = first ? a : b;
  const Demand fresh = first ? b : a;
  const int fixed = prepared_budget(scheme, prepared, size_k);
  const int count = count_for(scheme, fixed + wanted_budget(scheme, fresh, prepared, size_k));
  const int rest = lesser(useful_budget(fresh), scheme.capacity[count - 1] - fixed);
  return {count, {first ? fixed : rest, first ? rest : fixed}};
}

KC_HD Choice choose(const Scheme& scheme, const Demand& a, const Demand& b, int64_t size_k) {
  const bool standard = scheme.contract == Contract::kStandard;
  const bool guarded = standard || scheme.contract == Contract::kExact;
  const auto all = static_cast<int32_t>(size_k) / parts_of(scheme);
  if (scheme.prepared == Prepared::kAlone) {
    const int budget = prepared_budget(scheme, a, size_k);
    return {scheme.count, {budget, budget}, standard ? all : 0, guarded ? all : 0};
  }

  Choice choice = scheme.prepared == Prepared::kNeither ? share_capacity(scheme, a, b, size_k)
                                                        : fit_beside_prepared(scheme, a, b, size_k);
  const bool lossless = choice.budget[0] >= a.lossless && choice.budget[1] >= b.lossless;
  const bool relative = choice.budget[0] >= a.relative && choice.budget[1] >= b.relative;
  if (lossless || !guarded || (standard && relative)) return choice;
  if (int64_t{a.most_zeros} + b.most_zeros >= size_k) choice.pattern_terms = all;
  if (standard) {
    const bool head_suffices = (a.uneven | b.uneven | choice.pattern_terms) == 0 && all <= kMostTermsForHead;
    choice.magnitude_terms = head_suffices ? lesser(all, int{kHeadTerms}) : all;
  }
  return choice;
}

// How one row becomes integers, and what the guard needs to know of it.
struct RowScale {
  static constexpr uint32_t kRounded = 1;   // some entry loses bits that the contract counts
  static constexpr uint32_t kRelative = 2;  // it loses too little to break a bound, whatever it meets
  static constexpr uint32_t kUnusable = 4;  // it is split as zeros, and all its results fall back

  int32_t shift;            // an entry's integer is x · 2^shift, rounded to nearest even
  int32_t magnitude_shift;  // its guard digit is |x| · 2^magnitude_shift, rounded down and capped
  float sum;  // bounds the 1-norm of the scaled row, rounded or not, with room for the guard's own rounding
  uint32_t flags;
};

// The largest guard digit. Both are digits of every scheme on those units.
KC_HD int magnitude_limit(const Scheme& scheme) { return scheme.units == Units::kInt8 ? 127 : 16; }

// Under Contract::kBits the shift is always the contract's own, so that the fallback can round by it too.
KC_HD RowScale scale_row(const Scheme& scheme, const RowSummary& row, int budget, int64_t size_k) {
  if (row.non_finite != 0) return {0, 0, 0, RowScale::kUnusable};
  if (row.nonzeros == 0) return {0, 0, 0, RowScale::kRelative};
  const int lossless = lossless_shift(scheme, row);
  const int fitting = whole_bits(budget - norm_logarithm(scheme, row));
  if (scheme.contract == Contract::kBits) return {lossless, 0, 0, fitting < lossless ? RowScale::kUnusable : 0};

  RowScale scale{lesser(lossless, fitting)};
  if (scale.shift < lossless) scale.flags |= RowScale::kRounded;
  if (scheme.contract == Contract::kNormwise || scale.shift >= relative_shift(row, allowed_roundoffs(size_k)))
    scale.flags |= RowScale::kRelative;
  // A rounded row has a budget of at least 54 bits, so what rounding adds to its sum is far inside this margin.
  constexpr float kMargin = 1 + 1.0F / 1024;
  const int unit = row.top - RowSummary::kSumBits;
  scale.sum = static_cast<float>(row.sum) * kMargin * power_of_two(unit + scale.shift);
  // The mean magnitude becomes about a quarter of the limit. Capping the few larger entries loses less of the bound
  // than rounding most of a heavy-tailed row down to zero would.
  const int mean_top = unit + bit_length(row.sum / row.nonzeros);
  scale.magnitude_shift = bit_length(magnitude_limit(scheme)) - 2 - mean_top;
  return scale;
}

}  // namespace kernelc::numerics
