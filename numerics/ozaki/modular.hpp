// Residues by multiplying, for devices on which division is slow and byte-wise dot products are fast.
#pragma once

#include "numerics/exact/high_word.hpp"
#include "numerics/ozaki/digits.hpp"

namespace kernelc::numerics {

// sum + the dot product of a word's four bytes with four bytes, or with four 16-bit halves.
#ifdef __CUDACC__
KC_HD uint32_t dot_bytes(uint32_t word, uint32_t bytes, uint32_t sum) { return __dp4a(word, bytes, sum); }
KC_HD uint32_t dot_halves(uint32_t word, uint32_t low, uint32_t high, uint32_t sum) {
  return __dp2a_hi(high, word, __dp2a_lo(low, word, sum));
}
#else
KC_HD uint32_t dot_bytes(uint32_t word, uint32_t bytes, uint32_t sum) {
  for (int shift = 0; shift < 32; shift += 8) sum += (word >> shift & 0xFF) * (bytes >> shift & 0xFF);
  return sum;
}
KC_HD uint32_t dot_halves(uint32_t word, uint32_t low, uint32_t high, uint32_t sum) {
  const uint64_t halves = uint64_t{high} << 32 | low;
  for (int i = 0; i < 4; ++i) sum += (word >> (8 * i) & 0xFF) * (halves >> (16 * i) & 0xFFFF);
  return sum;
}
#endif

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

// An entry's integer plus 2^95, which is never negative.
KC_HD Wide<kEntryLimbs> lift_entry(const ScaledEntry& entry) {
  Wide<kEntryLimbs> lifted = negate_if(entry.negative, entry.size);
  lifted.limb[kEntryLimbs - 1] ^= uint32_t{1} << 31;
  return lifted;
}

// The place value of each byte of a lifted entry, modulo one modulus.
struct PlaceValues {
  Divisor divisor;
  uint32_t unlift;              // -2^95
  uint32_t bytes[kEntryLimbs];  // four to a word, if the modulus is at most 256
  uint32_t halves[2 * kEntryLimbs];

  // As residue_of.
  KC_HD uint32_t residue(const Wide<kEntryLimbs>& lifted) const {
    uint32_t sum = unlift;
    KC_UNROLL
    for (int64_t i = 0; i < kEntryLimbs; ++i)
      sum = dot_halves(lifted.limb[i], halves[2 * i], halves[2 * i + 1], sum);
    return divisor.reduce(sum);
  }

  // The int8 single_digit of that residue, for a modulus of at most 256.
  KC_HD int32_t int8_digit(const Wide<kEntryLimbs>& lifted) const {
    const uint32_t half = divisor.modulus() / 2;
    uint32_t sum = unlift + half;
    KC_UNROLL
    for (int i = 0; i < kEntryLimbs; ++i) sum = dot_bytes(lifted.limb[i], bytes[i], sum);
    return static_cast<int32_t>(divisor.reduce(sum) - half);
  }
};

KC_HD PlaceValues make_place_values(uint32_t modulus) {
  PlaceValues places{make_divisor(modulus)};
  places.unlift = modulus - remainder(lift_entry({}), modulus);
  uint32_t value = 1;
  for (int place = 0; place < 4 * kEntryLimbs; ++place) {
    places.bytes[place / 4] |= (value & 0xFF) << (8 * (place % 4));
    places.halves[place / 2] |= value << (16 * (place % 2));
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
