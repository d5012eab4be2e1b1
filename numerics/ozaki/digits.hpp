// From a scaled entry to the digits that a unit multiplies, and from their products back to a residue.
#pragma once

#include "numerics/ozaki/choice.hpp"

namespace kernelc::numerics {

// The magnitude of an entry's integer, and its sign.
struct ScaledEntry {
  Wide<kEntryLimbs> size;
  bool negative;
};

KC_HD ScaledEntry scale_entry(double entry, const RowScale& scale) {
  if ((scale.flags & RowScale::kUnusable) != 0) return {};
  const Finite x = round_to_multiple(decompose(entry), -scale.shift);
  return {widen<kEntryLimbs>(x.mantissa, x.exponent + scale.shift), x.negative};
}

// From 0 to modulus - 1. Backends have faster ways to the same number.
KC_HD int residue_of(const ScaledEntry& entry, int modulus) {
  const int rest = static_cast<int>(remainder(entry.size, modulus));
  return entry.negative && rest != 0 ? modulus - rest : rest;
}

// E4M3 holds every integer to 16, and the even ones to 32.
KC_HD constexpr bool is_digit(int value, int digit_limit) {
  if (digit_limit > 32) return value >= -128 && value <= 127;
  const int size = value < 0 ? -value : value;
  return size <= 16 || (size <= digit_limit && size % 2 == 0);
}

// For a modulus without a radix.
KC_HD constexpr int single_digit(int residue, int modulus, int digit_limit) {
  const int nearest = 2 * residue >= modulus ? residue - modulus : residue;
  if (is_digit(nearest, digit_limit)) return nearest;
  return nearest < 0 ? nearest + modulus : nearest - modulus;
}

// For a modulus with a radix: the residue is low + radix · high. Each of the three is multiplied by its like.
struct DigitTriple {
  int8_t low;
  int8_t high;
  int8_t sum;
};

// Fills `table[residue]`. Returns false if the radix leaves some residue without digits.
KC_HD bool fill_digit_table(int modulus, int radix, int digit_limit, DigitTriple* table) {
  constexpr int8_t kUnset = 127;
  for (int residue = 0; residue < modulus; ++residue) table[residue].sum = kUnset;
  table[0] = {0, 0, 0};
  int filled = 1;
  for (int high = -digit_limit; high <= digit_limit; ++high) {
    for (int low = -digit_limit; low <= digit_limit; ++low) {
      if (!is_digit(low, digit_limit) || !is_digit(high, digit_limit) || !is_digit(low + high, digit_limit))
        continue;
      DigitTriple& entry = table[((low + radix * high) % modulus + modulus) % modulus];
      if (entry.sum != kUnset) continue;
      entry = {static_cast<int8_t>(low), static_cast<int8_t>(high), static_cast<int8_t>(low + high)};
      ++filled;
    }
  }
  return filled == modulus;
}

// By Karatsuba's identity, a modulus's residue is the sum of its products (0 low, 1 high, 2 sum), each times this.
KC_HD constexpr int product_weight(int modulus, int radix, int product) {
  if (radix == 0) return 1;
  if (product == 0) return modulus + 1 - radix;
  return product == 1 ? radix * (radix - 1) % modulus : radix;
}

}  // namespace kernelc::numerics
