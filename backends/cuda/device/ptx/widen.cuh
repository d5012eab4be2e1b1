// FP8 to a 16-bit type, two at a time and exactly, for tensor cores that can't take the operand as it is.
#pragma once

#include "backends/cuda/device/mainloop/gemm_operands.hpp"
#include "backends/cuda/device/ptx/narrow.cuh"

namespace kernelc::cuda {

template <Element Type>
using Fp8Of = typename Either<Type == Element::kE4m3, E4M3, E5M2>::Type;

// The low or the high two bytes of a word.
template <Element From, Element To>
KC_HD uint32_t widen_half(uint32_t word, int half) {
  const uint32_t pair = fp8_pair_to_f16<Fp8Of<From>>(static_cast<uint16_t>(word >> 16 * half));
  if constexpr (To == Element::kF16) {
    return pair;
  } else {
    const float2 x = widen_pair<F16>(pair);
    return __byte_perm(__float_as_uint(x.x), __float_as_uint(x.y), 0x7632);
  }
}

}  // namespace kernelc::cuda
