// Sums of products of doubles in 64-bit fixed point, for the standard contract with no FP64 arithmetic.
//
// The point follows the largest term. So each term, and each merge, errs by under 2^-55 of the sum of the terms'
// magnitudes, whatever the data, and the guard has only to look for what is not finite.
#pragma once

#include "numerics/exact/binary64.hpp"

namespace kernelc::numerics {

// ±mantissa · 2^(top - 64), with the mantissa's highest bit set unless it is 0.
struct Normalized {
  // Far enough out to decide any sum of two tops. The second outweighs the first.
  static constexpr int kTopOfZero = -(1 << 13);
  static constexpr int kTopOfNonFinite = 1 << 16;

  uint64_t mantissa;
  int top;
  bool negative;
};

KC_HD Normalized normalized(uint64_t bits) {
  const int field = static_cast<int>(bits >> 52) & 0x7FF;
  const uint64_t fraction = bits << 11;
  Normalized x{fraction | kSignBit, field - 1022, (bits >> 63) != 0};
  if (static_cast<uint32_t>(field - 1) < 0x7FE) return x;
  const int length = bit_length(fraction);
  x.mantissa = fraction << ((64 - length) & 63);
  x.top = field != 0 ? Normalized::kTopOfNonFinite : length == 0 ? Normalized::kTopOfZero : length - 1085;
  return x;
}

// sum · 2^(top - kFractionBits), with |sum| at most 2^62.
struct FixedSum {
  static constexpr int kFractionBits = 59;
  static constexpr int kMostTerms = 8;  // that fit under one top

  int64_t sum = 0;
  int top = 2 * Normalized::kTopOfZero;

  // Either order gives the same bits.
  KC_HD void merge(const FixedSum& other) {
    const int higher = greater(top, other.top);
    const int64_t mine = sum >> lesser(higher - top, 63);
    const int64_t theirs = other.sum >> lesser(higher - other.top, 63);
    const int64_t half = (mine >> 1) + (theirs >> 1);
    const bool is_large = static_cast<uint64_t>(half + (int64_t{1} << 61)) >= uint64_t{1} << 62;
    sum = is_large ? half : mine + theirs;
    top = higher + (is_large ? 1 : 0);
  }

  // The guard. The sum of a product that it rejects must be taken natively.
  KC_HD bool round(double& result) const {
    const bool negative = sum < 0;
    result = round_to_double({static_cast<uint64_t>(negative ? -sum : sum), top - kFractionBits, negative});
    return top < Normalized::kTopOfNonFinite / 2 && is_finite(result);
  }
};

template <int Count>
KC_HD int top_of_products(const Normalized (&a)[Count], const Normalized (&b)[Count]) {
  int top = a[0].top + b[0].top;
  KC_UNROLL
  for (int i = 1; i < Count; ++i) top = greater(top, a[i].top + b[i].top);
  return top;
}

template <int Count>
KC_HD FixedSum sum_of_products(const Normalized (&a)[Count], const Normalized (&b)[Count]) {
  static_assert(Count <= FixedSum::kMostTerms);
  FixedSum total{0, top_of_products(a, b)};
  KC_UNROLL
  for (int i = 0; i < Count; ++i) {
    const uint64_t product = multiply_high(a[i].mantissa, b[i].mantissa) >> (64 - FixedSum::kFractionBits);
    const auto term = static_cast<int64_t>(product >> lesser(total.top - a[i].top - b[i].top, 63));
    total.sum += a[i].negative != b[i].negative ? -term : term;
  }
  return total;
}

}  // namespace kernelc::numerics
