// Two's complement integers of a few 32-bit limbs. No limb is indexed by a run-time value, so a GPU keeps them in
// registers.
#pragma once

#include "numerics/exact/binary64.hpp"

namespace kernelc::numerics {

template <int Limbs>
struct Wide {
  uint32_t limb[Limbs];  // least significant first

  KC_HD bool negative() const { return (limb[Limbs - 1] >> 31) != 0; }
};

// x · 2^count, modulo 2^(32 · Limbs), for count >= 0.
template <int Limbs>
KC_HD Wide<Limbs> widen(uint64_t x, int count) {
  Wide<Limbs> result{};
  KC_UNROLL
  for (int i = 0; i < Limbs; ++i) {
    const int from = 32 * i - count;
    if (from > -32 && from < 64) result.limb[i] = static_cast<uint32_t>(from < 0 ? x << -from : x >> from);
  }
  return result;
}

template <int Limbs>
KC_HD Wide<Limbs> add(const Wide<Limbs>& a, const Wide<Limbs>& b) {
  Wide<Limbs> sum{};
  uint64_t carry = 0;
  KC_UNROLL
  for (int i = 0; i < Limbs; ++i) {
    carry += uint64_t{a.limb[i]} + b.limb[i];
    sum.limb[i] = static_cast<uint32_t>(carry);
    carry >>= 32;
  }
  return sum;
}

template <int Limbs>
KC_HD Wide<Limbs> negate_if(bool condition, const Wide<Limbs>& x) {
  Wide<Limbs> flipped{};
  KC_UNROLL
  for (int i = 0; i < Limbs; ++i) flipped.limb[i] = condition ? ~x.limb[i] : x.limb[i];
  return add(flipped, Wide<Limbs>{{condition ? 1U : 0U}});
}

// Modulo 2^(32 · Limbs).
template <int Limbs>
KC_HD Wide<Limbs> multiply(const Wide<Limbs>& x, uint32_t factor) {
  Wide<Limbs> product{};
  uint64_t carry = 0;
  KC_UNROLL
  for (int i = 0; i < Limbs; ++i) {
    carry += uint64_t{x.limb[i]} * factor;
    product.limb[i] = static_cast<uint32_t>(carry);
    carry >>= 32;
  }
  return product;
}

// Reads x as unsigned.
template <int Limbs>
KC_HD uint32_t remainder(const Wide<Limbs>& x, uint32_t modulus) {
  uint64_t rest = 0;
  KC_UNROLL
  for (int i = Limbs - 1; i >= 0; --i) rest = ((rest << 32) | x.limb[i]) % modulus;
  return static_cast<uint32_t>(rest);
}

// The leading 64 bits of x, with the last set if any below it was: the form that round_to_double takes.
template <int Limbs>
KC_HD Finite leading_bits(const Wide<Limbs>& x) {
  static_assert(Limbs >= 3);
  Wide<Limbs> size = negate_if(x.negative(), x);
  int exponent = 32 * (Limbs - 2);
  KC_UNROLL
  for (int step = 0; step < Limbs - 2; ++step) {
    const bool move = size.limb[Limbs - 1] == 0;
    KC_UNROLL
    for (int i = Limbs - 1; i > 0; --i) size.limb[i] = move ? size.limb[i - 1] : size.limb[i];
    size.limb[0] = move ? 0 : size.limb[0];
    exponent -= move ? 32 : 0;
  }
  const uint64_t high = (uint64_t{size.limb[Limbs - 1]} << 32) | size.limb[Limbs - 2];
  const int room = lesser(64 - bit_length(high), 32);
  const uint64_t next = uint64_t{size.limb[Limbs - 3]} << room;
  auto rest = static_cast<uint32_t>(next);
  KC_UNROLL
  for (int i = 0; i < Limbs - 3; ++i) rest |= size.limb[i];
  return {(high << room) | (next >> 32) | (rest != 0 ? 1 : 0), exponent - room, x.negative()};
}

}  // namespace kernelc::numerics
