// Decides, entry by entry, whether the product of the scaled integers meets the contract.
//
// Two extra low-precision products may help. That of magnitudes, rounded down, bounds |A||B| from below. That of
// patterns (1 for a nonzero entry) finds the results that are zero because no terms meet.
#pragma once

#include "numerics/ozaki/choice.hpp"

namespace kernelc::numerics {

KC_HD int magnitude_digit(double entry, const RowScale& scale, int limit) {
  if ((scale.flags & RowScale::kUnusable) != 0) return 0;
  const Finite x = decompose(entry);
  const int dropped = -(x.exponent + scale.magnitude_shift);
  const uint64_t size = dropped >= 0 ? x.mantissa >> lesser(dropped, 63) : x.mantissa << lesser(-dropped, 8);
  return static_cast<int>(lesser<uint64_t>(size, limit));
}

KC_HD int pattern_digit(double entry) { return is_zero(entry) ? 0 : 1; }

// A guard product's sum is kept in one byte: its leading four bits and their place. Only 0 has the code 0.
KC_HD uint32_t encode_guard_sum(uint32_t sum) {
  const int dropped = greater(bit_length(sum) - 4, 0);
  return 8 * dropped + (sum >> dropped);
}

// No more than the sum that was encoded.
KC_HD uint32_t decode_guard_sum(uint32_t code) {
  const int dropped = greater(static_cast<int>(code >> 3) - 1, 0);
  return (code - 8 * dropped) << dropped;
}

// Adds the sum over a further run of K, which is below 2^31.
KC_HD uint32_t extend_guard_sum(uint32_t code, uint32_t sum) {
  return encode_guard_sum(lesser(decode_guard_sum(code), uint32_t{1} << 31) + sum);
}

// What is known of one entry besides its integer.
struct Evidence {
  uint32_t magnitudes = 0;  // a lower bound on the magnitudes' product; 0 if it wasn't taken
  bool disjoint = false;    // the patterns' product was taken, and is 0
};

struct Verdict {
  double product;  // meaningless unless accepted
  bool accepted;
};

// Bounds the distance from the integers' dot product to the true one, scaled alike: a rounded entry is off by at
// most half a unit, and meets an entry of the other row.
KC_HD float rounding_error(const RowScale& a, const RowScale& b) {
  return ((a.flags & RowScale::kRounded) != 0 ? 0.5F * b.sum : 0) +
         ((b.flags & RowScale::kRounded) != 0 ? 0.5F * a.sum : 0);
}

// The standard contract's tolerance: the error may be this share of |A||B|.
KC_HD float tolerance_for(int64_t size_k) {
  return static_cast<float>(allowed_roundoffs(size_k)) * power_of_two(-53);
}

// Whether either lower bound on |A||B| covers the error: the magnitudes' product, or the result's own size. Every
// float here stays finite or overflows only where the comparison is true anyway. RowScale::sum's margin covers
// their rounding, and the error's share in the result's size.
KC_HD bool within_tolerance(const Finite& integer, float error, const RowScale& a, const RowScale& b,
                            uint32_t magnitudes, float tolerance) {
  const float by_magnitudes = static_cast<float>(magnitudes) * tolerance *
                              power_of_two(a.shift - a.magnitude_shift) * power_of_two(b.shift - b.magnitude_shift);
  const float by_size = static_cast<float>(static_cast<uint32_t>(integer.mantissa >> 32)) * tolerance *
                        power_of_two(lesser(integer.exponent + 32, 127));
  return error <= greater(by_magnitudes, by_size);
}

KC_HD double unscale(Finite integer, const RowScale& a, const RowScale& b) {
  integer.exponent -= a.shift + b.shift;
  return round_to_double(integer);
}

// Whether everything within `error` of the integer rounds to one double.
template <int Limbs>
KC_HD bool rounds_alike(const Wide<Limbs>& integer, float error, const RowScale& a, const RowScale& b) {
  const uint32_t bits = bits_of(error);
  const int exponent = static_cast<int>(bits >> 23) - 150;
  const uint64_t mantissa = (bits & 0x7FFFFF) | 0x800000;
  const Wide<Limbs> margin =
      exponent >= 0 ? widen<Limbs>(mantissa, exponent) : widen<Limbs>((mantissa >> lesser(-exponent, 63)) + 1, 0);
  const double above = unscale(leading_bits(add(integer, margin)), a, b);
  const double below = unscale(leading_bits(add(integer, negate_if(true, margin))), a, b);
  return bits_of(above) == bits_of(below);
}

template <int Limbs>
KC_HD Verdict judge(Contract contract, const Wide<Limbs>& integer, const RowScale& a, const RowScale& b,
                    const Evidence& evidence, float tolerance) {
  const Finite leading = leading_bits(integer);
  const double product = unscale(leading, a, b);
  if (((a.flags | b.flags) & RowScale::kUnusable) != 0) return {product, false};
  const float error = rounding_error(a, b);
  if (error == 0 || evidence.disjoint) return {product, true};
  if (rounds_once(contract) || !is_finite(product)) {
    const bool is_certain = contract != Contract::kStandard && rounds_alike(integer, error, a, b);
    // A true result below the largest double may have been pushed over it. The normwise contract has no fallback,
    // and takes that double, which lies between the two.
    if (contract == Contract::kNormwise) return {is_certain ? product : double_from(bits_of(product) - 1), true};
    return {product, is_certain};
  }
  return {product, (a.flags & b.flags & RowScale::kRelative) != 0 ||
                       within_tolerance(leading, error, a, b, evidence.magnitudes, tolerance)};
}

}  // namespace kernelc::numerics
