// Exact sums of products of doubles, in fixed point wide enough for all of them.
//
// Each digit counts 32 bits but is held in 64, so adding needs no carry, and sums made apart can be added digit by
// digit in any order. The caller owns the digits, which lets a GPU keep them in shared memory.
#pragma once

#include "numerics/exact/wide_integer.hpp"

namespace kernelc::numerics {

// A product is at most 2^2048 and a multiple of 2^-2148. With 2^31 terms and a sign, that spans 133 digits; the
// last product to be added may touch a few more.
inline constexpr int kAccumulatorDigits = 136;
inline constexpr int kAccumulatorExponent = 2 * kLeastExponent;

// Calls add(i, amount) with the lowest `Count` digits of ±(high · 2^64 + low) · 2^shift, for a shift below 32.
template <int Count, class Add>
KC_HD void for_each_piece(uint64_t low, uint64_t high, int shift, bool negative, const Add& add) {
  const uint64_t pieces[5] = {low & 0xFFFFFFFF, low >> 32, high & 0xFFFFFFFF, high >> 32, 0};
  const int64_t sign = negative ? -1 : 1;
  uint64_t moved = 0;
  KC_UNROLL
  for (int i = 0; i < Count; ++i) {
    moved = (moved >> 32) | (pieces[i] << shift);
    add(i, sign * static_cast<int64_t>(moved & 0xFFFFFFFF));
  }
}

// Calls add(index, amount) for each digit that x changes. Its exponent is at least kAccumulatorExponent.
template <class Add>
KC_HD void for_each_digit(const Finite& x, const Add& add) {
  if (x.mantissa == 0) return;
  const int place = x.exponent - kAccumulatorExponent;
  for_each_piece<3>(x.mantissa, 0, place & 31, x.negative,
                    [&](int i, int64_t amount) { add((place >> 5) + i, amount); });
}

// The same for a · b.
template <class Add>
KC_HD void for_each_digit(const Finite& a, const Finite& b, const Add& add) {
  const uint64_t low = a.mantissa * b.mantissa;
  const uint64_t high = multiply_high(a.mantissa, b.mantissa);
  if ((low | high) == 0) return;
  const int place = a.exponent + b.exponent - kAccumulatorExponent;
  for_each_piece<5>(low, high, place & 31, a.negative != b.negative,
                    [&](int i, int64_t amount) { add((place >> 5) + i, amount); });
}

// The sum in the form that round_to_double takes. The digits below `first`, and from `end` on, must be 0.
KC_HD Finite leading_digits(const int64_t* digits, int first = 0, int end = kAccumulatorDigits) {
  constexpr int kCarriedDigits = 2;
  end = lesser(end + kCarriedDigits, int{kAccumulatorDigits});
  int64_t carry = 0;
  for (int i = first; i < end; ++i) carry = (carry + digits[i]) >> 32;
  const bool negative = carry < 0;

  // Goes up through the magnitude, keeping the highest nonzero digit, the two below it, and whether any lower is
  // set.
  Wide<5> kept{};
  int kept_place = 0;
  uint32_t previous[2] = {};
  uint32_t lower = 0;
  carry = 0;
  for (int i = first; i < end; ++i) {
    carry += negative ? -digits[i] : digits[i];
    const auto digit = static_cast<uint32_t>(carry);
    carry >>= 32;
    if (digit != 0) {
      kept = {{lower, previous[1], previous[0], digit, 0}};
      kept_place = i - 3;
    }
    lower |= previous[1];
    previous[1] = previous[0];
    previous[0] = digit;
  }
  const Finite size = leading_bits(kept);
  return {size.mantissa, size.exponent + 32 * kept_place + kAccumulatorExponent, negative};
}

// The sum, rounded once to nearest even.
KC_HD double round_digits(const int64_t* digits) { return round_to_double(leading_digits(digits)); }

// The square root of a sum that is first rounded to 53 bits, at a scale where it can't overflow or underflow.
KC_HD double rounded_root(const Finite& sum) {
  const int half = (sum.exponent + bit_length(sum.mantissa)) >> 1;
  Finite root = decompose(square_root(round_to_double({sum.mantissa, sum.exponent - 2 * half, false})));
  root.exponent += half;
  return round_to_double(root);
}

// The products that have an infinite or NaN operand, as a set of these bits. They decide the sum if there are any.
inline constexpr uint32_t kPlusInfinity = 1;
inline constexpr uint32_t kMinusInfinity = 2;
inline constexpr uint32_t kNotANumber = kPlusInfinity | kMinusInfinity;

KC_HD uint32_t special_product(double a, double b) {
  if (is_finite(a) && is_finite(b)) return 0;
  if (is_nan(a) || is_nan(b) || is_zero(a) || is_zero(b)) return kNotANumber;
  return ((bits_of(a) ^ bits_of(b)) & kSignBit) != 0 ? kMinusInfinity : kPlusInfinity;
}

KC_HD double special_sum(uint32_t specials) {
  if (specials == kNotANumber) return double_from(kNanBits);
  return double_from(specials == kMinusInfinity ? kSignBit | kInfinityBits : kInfinityBits);
}

// Adds one term of a dot product, and returns its special_product. Each operand is first rounded to a multiple of
// 2^step: the `bits` contract gives minus its RowScale::shift, and the exact contract kLeastExponent.
template <class Add>
KC_HD uint32_t add_term(double a, int step_a, double b, int step_b, const Add& add) {
  const uint32_t special = special_product(a, b);
  if (special == 0) {
    for_each_digit(round_to_multiple(decompose(a), step_a), round_to_multiple(decompose(b), step_b), add);
  }
  return special;
}

}  // namespace kernelc::numerics
