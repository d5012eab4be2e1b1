// FP8 to a 16-bit type, two at a time and exactly, for tensor cores that can't take the operand as it is.
#pragma once

#include "backends/cuda/device/mainloop/gemm_operands.hpp"
#include "backends/cuda/device/ptx/narrow.cuh"

namespace kernelc::cuda {

template <Element Type>
using Fp8Of = typename Either<Type == Element::kE4m3, E4M3, E5M2>::Type;

// The low or the high two bytes of a word. Unlike a shift, this becomes a part of the conversion that reads them.
KC_HD uint16_t half_of_word(uint32_t word, int half) {
  uint16_t low;
  uint16_t high;
  asm("mov.b32 {%0, %1}, %2;" : "=h"(low), "=h"(high) : "r"(word));
  return half == 0 ? low : high;
}

template <Element From, Element To>
KC_HD uint32_t widen_two(uint16_t bytes) {
  const uint32_t pair = fp8_pair_to_f16<Fp8Of<From>>(bytes);
  if constexpr (To == Element::kF16) {
    return pair;
  } else {
    const float2 x = widen_pair<F16>(pair);
    return __byte_perm(__float_as_uint(x.x), __float_as_uint(x.y), 0x7632);
  }
}

template <Element From, Element To>
KC_HD uint32_t widen_half(uint32_t word, int half) {
  return widen_two<From, To>(half_of_word(word, half));
}

}  // namespace kernelc::cuda
