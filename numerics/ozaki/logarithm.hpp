// Base-2 logarithms in fixed point, as strict bounds. A float logarithm may err on either side, and differs between
// devices; one that errs on the wrong side lets a sum wrap around the moduli.
#pragma once

#include "numerics/portable.hpp"

namespace kernelc::numerics {

// A logarithm is an int in which this is one bit.
inline constexpr int kBit = 256;

// At most log2(x), and less than 1.01 / 256 of a bit below it, for x > 0.
KC_HD int log2_below(uint64_t x) {
  const int length = bit_length(x);
  uint64_t leading = (x << (64 - length)) >> 33;  // from 1 to 2, with 30 fraction bits
  int result = length - 1;
  for (int step = 1; step < kBit; step *= 2) {
    leading = (leading * leading) >> 30;
    const int carry = static_cast<int>(leading >> 31);
    leading >>= carry;
    result = 2 * result + carry;
  }
  return result;
}

KC_HD int log2_above(uint64_t x) { return log2_below(x) + 2; }

// Rounds toward minus infinity.
KC_HD int whole_bits(int logarithm) { return logarithm >> 8; }

}  // namespace kernelc::numerics
