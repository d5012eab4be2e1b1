// Takes doubles apart and rounds into them with integers alone, since FP64 units may be the slow part of a device.
#pragma once

#include "numerics/portable.hpp"

namespace kernelc::numerics {

inline constexpr uint64_t kSignBit = uint64_t{1} << 63;
inline constexpr uint64_t kInfinityBits = uint64_t{0x7FF} << 52;
// Processors disagree on which NaN an operation gives, so results that must match in every bit use this one.
inline constexpr uint64_t kNanBits = uint64_t{0xFFF} << 51;
inline constexpr int kLeastExponent = -1074;

KC_HD bool is_finite(double x) { return (bits_of(x) & ~kSignBit) < kInfinityBits; }
KC_HD bool is_nan(double x) { return (bits_of(x) & ~kSignBit) > kInfinityBits; }
KC_HD bool is_zero(double x) { return (bits_of(x) & ~kSignBit) == 0; }

// ±mantissa · 2^exponent
struct Finite {
  uint64_t mantissa;
  int exponent;
  bool negative;
};

KC_HD Finite decompose(double finite) {
  const uint64_t bits = bits_of(finite);
  const int field = static_cast<int>(bits >> 52) & 0x7FF;
  const uint64_t fraction = bits & ((uint64_t{1} << 52) - 1);
  return {field == 0 ? fraction : fraction | (uint64_t{1} << 52), greater(field, 1) - 1075, (bits >> 63) != 0};
}

// x / 2^count, rounded to nearest even, for count > 0.
KC_HD uint64_t shift_right_to_even(uint64_t x, int count) {
  if (count > 64) return 0;
  const uint64_t halves = x >> (count - 1);
  const uint64_t kept = halves >> 1;
  const bool past_half = (halves << (count - 1)) != x;
  return kept + (halves & (past_half ? 1 : kept) & 1);
}

// The nearest multiple of 2^exponent, ties to even. It may be 2^1024, which no double holds.
KC_HD Finite round_to_multiple(const Finite& x, int exponent) {
  if (x.exponent >= exponent) return x;
  return {shift_right_to_even(x.mantissa, exponent - x.exponent), exponent, x.negative};
}

// The double nearest to x. A caller that has dropped low bits keeps at least 55, and sets the last if any was set.
// Zero gives +0.
KC_HD double round_to_double(const Finite& x) {
  if (x.mantissa == 0) return double_from(0);
  const uint64_t sign = x.negative ? kSignBit : 0;
  const int top = x.exponent + bit_length(x.mantissa);
  if (top > 1024) return double_from(sign | kInfinityBits);
  const int last_place = greater(top - 53, int{kLeastExponent});
  const int dropped = last_place - x.exponent;
  const uint64_t kept = dropped > 0 ? shift_right_to_even(x.mantissa, dropped) : x.mantissa << -dropped;
  // The leading bit adds 1 to the exponent field, and a carry out of the rounding adds another.
  return double_from(sign | ((static_cast<uint64_t>(last_place - kLeastExponent) << 52) + kept));
}

// The last step of a GEMM, given the rounded product. Without c the addend is +0.
struct Epilogue {
  double alpha;
  double beta;
  bool has_c;

  KC_HD double apply(double product, double c) const {
    constexpr uint64_t kOneBits = uint64_t{0x3FF} << 52;
    double result = product;
    if (has_c || bits_of(alpha) != kOneBits) {
      result = fused_multiply_add(alpha, product, has_c ? unfused_multiply(beta, c) : 0.0);
    }
    return is_nan(result) ? double_from(kNanBits) : result;
  }
};

}  // namespace kernelc::numerics
