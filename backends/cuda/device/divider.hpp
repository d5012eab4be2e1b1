// Division by a number that the host knows, as a multiplication. A GPU has no instruction that divides integers.
#pragma once

#include "numerics/exact/high_word.hpp"

namespace kernelc::cuda {

// For divisors from 1, and dividends from 0, below 2^31.
struct Divider {
  int32_t value;
  uint32_t reciprocal;  // 2^(32 + shift) / value, plus 1, without its top bit
  uint32_t shift;

  KC_HD static Divider by(int64_t divisor) {
    uint32_t bits = 0;
    while (int64_t{1} << bits < divisor) ++bits;
    return {static_cast<int32_t>(divisor), static_cast<uint32_t>((uint64_t{1} << (32 + bits)) / divisor + 1), bits};
  }

  KC_HD friend uint32_t operator/(uint32_t x, const Divider& divider) {
    return (numerics::high_word_of_product(x, divider.reciprocal) + x) >> divider.shift;
  }
  KC_HD friend uint32_t operator%(uint32_t x, const Divider& divider) { return x - x / divider * divider.value; }
};

}  // namespace kernelc::cuda
