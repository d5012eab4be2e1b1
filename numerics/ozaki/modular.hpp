// Residues by multiplying, for devices on which division is slow and byte-wise dot products are fast.
#pragma once

#include "numerics/exact/high_word.hpp"
#include "numerics/exact/word_operations.hpp"
#include "numerics/ozaki/digits.hpp"

namespace kernelc::numerics {

// A modulus from 2 to 2047.
struct Divisor {
  uint32_t minus_modulus;  // so that a remainder takes one multiply-add, which can't negate its product
  uint32_t reciprocal;     // 2^(32 + shift) / modulus, rounded up
  uint32_t shift;
  uint32_t lift;  // the least multiple of the modulus from 2^30 up

  KC_HD uint32_t modulus() const { return -minus_modulus; }

  // Exact up to 2^31 + 2^20.
  KC_HD uint32_t reduce(uint32_t x) const {
    return x + (high_word_of_product(x, reciprocal) >> shift) * minus_modulus;
  }
  // Exact from -2^30 to 2^30 + 2^19.
  KC_HD uint32_t reduce_signed(int32_t x) const { return reduce(static_cast<uint32_t>(x) + lift); }
};

KC_HD Divisor make_divisor(uint32_t modulus) {
  const uint32_t shift = bit_length(modulus - 1) - 1;
  const auto reciprocal = static_cast<uint32_t>(((uint64_t{1} << (32 + shift)) + modulus - 1) / modulus);
  return {-modulus, reciprocal, shift, ((uint32_t{1} << 30) + modulus - 1) / modulus * modulus};
}

// The place value of each byte of an entry, modulo one modulus. The entry has two or three limbs, and is lifted by
// 2^63 or 2^95 so that it is never negative.
struct alignas(16) PlaceValues {
  // A sum is less than this many moduli.
  static constexpr uint32_t kSumBound = 4 * kEntryLimbs * 255 + 1;
  // Up to this modulus, nearest_residue can take two sums added together, as a complex entry's images need.
  static constexpr int kMostForTwoSums = (1 << 22) / kSumBound;

  float reciprocal;
  uint32_t minus_modulus;
  uint32_t unlift[2];           // -2^63 and -2^95
  uint32_t bytes[kEntryLimbs];  // four to a word, if the modulus is at most 256
  uint32_t above_sums;          // a multiple of the modulus that no sum reaches
  uint32_t halves[2 * kEntryLimbs];

  // Both sums are congruent to the entry.
  template <int Limbs>
  KC_HD uint32_t sum_by_bytes(const Wide<Limbs>& lifted) const {
    uint32_t sum = unlift[Limbs - 2];
    KC_UNROLL
    for (int i = 0; i < Limbs; ++i) sum = dot_bytes(lifted.limb[i], bytes[i], sum);
    return sum;
  }

  template <int Limbs>
  KC_HD uint32_t sum_by_halves(const Wide<Limbs>& lifted) const {
    uint32_t sum = unlift[Limbs - 2];
    KC_UNROLL
    for (int i = 0; i < 2 * Limbs; ++i) sum = dot_pair(halves[i], lifted.limb[i / 2], i % 2, sum);
    return sum;
  }

  // Congruent to the difference of two sums, and no larger than two sums can be.
  KC_HD uint32_t difference(uint32_t sum, uint32_t other) const { return sum - other + above_sums; }

  // From -modulus / 2 to modulus / 2, of which an even modulus may give either.
  //
  // A sum is below 2^23. The reciprocal's error moves it by less than 2^-24 of itself, or a half, which is too
  // little to pass a tie.
  KC_HD int32_t nearest_residue(uint32_t sum) const {
    return static_cast<int32_t>(subnormal_product(sum, reciprocal) * minus_modulus + sum);
  }
};

// Its sums are congruent to the entry times `factor`, which is below the modulus.
KC_HD PlaceValues make_place_values(uint32_t modulus, uint32_t factor = 1) {
  PlaceValues places{1 / static_cast<float>(modulus), -modulus};
  places.above_sums = PlaceValues::kSumBound * modulus;
  uint32_t value = factor;
  for (int place = 0; place < 4 * kEntryLimbs; ++place) {
    places.bytes[place / 4] |= (value & 0xFF) << (8 * (place % 4));
    places.halves[place / 2] |= value << (16 * (place % 2));
    if (place > 4 && place % 4 == 3) places.unlift[place / 4 - 1] = modulus - value * 128 % modulus;
    value = value * 256 % modulus;
  }
  return places;
}

// The bits of a digit in a narrow float that holds it exactly.
template <int ExponentBits, int FractionBits>
KC_HD uint32_t encode_digit(int digit) {
  if (digit == 0) return 0;
  constexpr uint32_t kRebias = (127 - ((1 << (ExponentBits - 1)) - 1)) << FractionBits;
  const uint32_t size = (bits_of(static_cast<float>(digit < 0 ? -digit : digit)) >> (23 - FractionBits)) - kRebias;
  return digit < 0 ? size | 1U << (ExponentBits + FractionBits) : size;
}

}  // namespace kernelc::numerics
