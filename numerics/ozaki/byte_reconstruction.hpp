// What CrtSum computes, from dot products of two bytes of residues with two 16-bit parts of their weights.
//
// The weights are shifted to the top of kProductLimbs limbs, and so is the result. Its leading bits are then in the
// top limb for any number of moduli, and few moduli leave the low columns empty.
#pragma once

#include "numerics/exact/high_word.hpp"
#include "numerics/exact/word_operations.hpp"
#include "numerics/ozaki/reconstruction.hpp"

namespace kernelc::numerics {

// A column is 16 bits of an integer. Column 0 is the highest.
inline constexpr int kColumnBits = 16;
inline constexpr int kProductColumns = 2 * kProductLimbs;

// For one prefix of the moduli, whose product is P. A *step* takes two bytes: the residues of an even place in the
// list and of the next, if both fit a byte, and otherwise both bytes of one residue.
struct ByteBasis {
  static constexpr int kPaddedColumns = 12;
  static constexpr int kQuotientBits = 14;

  alignas(16) uint32_t weights[kMaxModuli][kPaddedColumns];  // by a step's first modulus; a half for each byte
  uint32_t minus_product[kPaddedColumns];
  uint32_t folds[kMaxModuli];  // under a complex scheme, for combine_words
  uint32_t reciprocal;         // times column 0, it gives multiples of P in units of 2^-(32 + kQuotientBits)
  uint32_t steps;              // a bit for each modulus that starts one
  int32_t bits;                // of P

  KC_HD bool has_step(int modulus) const { return (steps >> modulus & 1) != 0; }
};

// As combine_images, for each residue of a word, except that a result need only fit its byte or its half.
template <class Residue>
KC_HD uint32_t combine_words(int part, uint32_t first, uint32_t second, uint32_t fold) {
  const uint32_t whole = part == 0 ? first + second : first - second;
  if constexpr (sizeof(Residue) > 1) return part == 0 ? whole : whole + fold;
  // Each byte that carried loses its modulus, and each that borrowed gains it. A neighbour's carry can tip only a
  // byte that fits either way. The mask is 255 times those bytes' units, and 255 · 0x01010101 is -1.
  const uint32_t left = part == 0 ? first : ~first;
  const uint32_t carries = (left & second) | ((left | second) & (part == 0 ? ~whole : whole));
  return whole + byte_signs(carries) * fold;
}

// Columns `First` to `End` of the weighted sum. None reaches 2^30.
template <int First, int End>
struct ColumnSums {
  uint32_t column[End - First] = {};

  // `pair` tells which two of the bytes are the step's.
  KC_HD void add(const uint32_t (&weights)[ByteBasis::kPaddedColumns], uint32_t bytes, int pair) {
    KC_UNROLL
    for (int i = First; i < End; ++i) column[i - First] = dot_pair(weights[i], bytes, pair, column[i - First]);
  }

  // The nearest multiple of P. The quotient is off by less than 2^-12, and the scheme's capacity keeps it further
  // than that from a tie.
  KC_HD uint32_t multiple(const ByteBasis& basis) const {
    static_assert(First == 0);
    const uint32_t quotient = high_word_of_product(column[0] + (column[1] >> kColumnBits), basis.reciprocal);
    return (quotient + (1U << (ByteBasis::kQuotientBits - 1))) >> ByteBasis::kQuotientBits;
  }

  // These columns' share of the result.
  KC_HD Wide<kProductLimbs> less(uint32_t multiple, const ByteBasis& basis) const {
    Wide<kProductLimbs> total{};
    uint32_t carry = 0;
    KC_UNROLL
    for (int i = End - 1; i >= 0; --i) {
      if (i >= First) carry += column[i - First] + multiple * basis.minus_product[i];
      total.limb[kProductLimbs - 1 - i / 2] |= i % 2 == 0 ? carry << kColumnBits : carry & 0xFFFF;
      carry >>= kColumnBits;
    }
    return total;
  }
};

// Moves a result down from the top of its limbs.
KC_HD Wide<kProductLimbs> lower_integer(Wide<kProductLimbs> raised, int product_bits) {
  const uint32_t sign = raised.negative() ? ~0U : 0;
  for (int left = 32 * kProductLimbs - product_bits; left > 0; left -= 32) {
    KC_UNROLL
    for (int i = 0; i < kProductLimbs; ++i) {
      raised.limb[i] = funnel_right(i + 1 < kProductLimbs ? raised.limb[i + 1] : sign, raised.limb[i], left);
    }
  }
  return raised;
}

#ifndef __CUDACC__

namespace detail {

inline Wide<kProductLimbs> raise_integer(Wide<kProductLimbs> x, int product_bits) {
  for (int left = 32 * kProductLimbs - product_bits; left > 0; left -= 31) x = multiply(x, 1U << lesser(left, 31));
  return x;
}

inline uint32_t column_of(const Wide<kProductLimbs>& x, int column) {
  return x.limb[kProductLimbs - 1 - column / 2] >> (column % 2 == 0 ? kColumnBits : 0) & 0xFFFF;
}

// 256 times a weight, modulo P, by doubling. P is below 2^159, so the sign tells which values reach it.
inline Wide<kProductLimbs> high_byte_weight(Wide<kProductLimbs> weight, const Basis& plain) {
  for (int bit = 0; bit < 8; ++bit) {
    const Wide<kProductLimbs> reduced = add(add(weight, plain.minus_product), weight);
    weight = reduced.negative() ? add(weight, weight) : reduced;
  }
  return weight;
}

}  // namespace detail

inline ByteBasis make_byte_basis(const Scheme& scheme, int count, int part = 0) {
  const Basis plain = make_basis(scheme, count, part);
  const Finite product = leading_bits(plain.minus_product);
  ByteBasis basis{.bits = product.exponent + bit_length(product.mantissa)};
  const auto column = [&](const Wide<kProductLimbs>& x, int i) {
    return detail::column_of(detail::raise_integer(x, basis.bits), i);
  };
  // Residues on FP8 units have 16 bits, so combine_words leaves their sums unreduced.
  const bool in_bytes = scheme.units == Units::kInt8;
  const int most_for_a_byte = in_bytes ? 256 : 256 / parts_of(scheme);
  const auto fits_byte = [&](int i) { return i >= count || scheme.moduli[i] <= most_for_a_byte; };
  for (int i = 0; scheme.is_complex && i < count; ++i) {
    const uint32_t spread = scheme.moduli[i] * (in_bytes ? 0x01010101U : 0x00010001U);
    basis.folds[i] = in_bytes && part == 1 ? -spread : spread;
  }
  for (int step = 0; step < count; ++step) {
    const int even = step - step % 2;
    const bool shared = fits_byte(even) && fits_byte(even + 1);
    if (shared && step != even) continue;
    const auto second = shared ? plain.weight[step + 1] : detail::high_byte_weight(plain.weight[step], plain);
    for (int i = 0; i < kProductColumns; ++i) {
      basis.weights[step][i] = column(plain.weight[step], i) | column(second, i) << kColumnBits;
    }
    basis.steps |= 1U << step;
  }
  for (int i = 0; i < kProductColumns; ++i) basis.minus_product[i] = column(plain.minus_product, i);
  const uint64_t top =
      detail::raise_integer(negate_if(true, plain.minus_product), basis.bits).limb[kProductLimbs - 1];
  basis.reciprocal = static_cast<uint32_t>((uint64_t{1} << (32 + kColumnBits + ByteBasis::kQuotientBits)) / top);
  return basis;
}

#endif

}  // namespace kernelc::numerics
