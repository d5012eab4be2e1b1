// Arithmetic on two floats at once, from sm_100 on. Each half has the bits that it would have alone.
#pragma once

#include "backends/cuda/device/block.cuh"

namespace kernelc::cuda {

KC_HD float2 both(float x) { return {x, x}; }

KC_HD uint64_t pair_register(float2 x) {
  uint64_t bits;
  asm("mov.b64 %0, {%1, %2};" : "=l"(bits) : "f"(x.x), "f"(x.y));
  return bits;
}

KC_HD float2 pair_in(uint64_t bits) {
  float2 x;
  asm("mov.b64 {%0, %1}, %2;" : "=f"(x.x), "=f"(x.y) : "l"(bits));
  return x;
}

KC_HD float2 add_pairs(float2 a, float2 b) {
  uint64_t sum;
  asm("add.rn.f32x2 %0, %1, %2;" : "=l"(sum) : "l"(pair_register(a)), "l"(pair_register(b)));
  return pair_in(sum);
}

KC_HD float2 subtract_pairs(float2 a, float2 b) {
  uint64_t difference;
  asm("sub.rn.f32x2 %0, %1, %2;" : "=l"(difference) : "l"(pair_register(a)), "l"(pair_register(b)));
  return pair_in(difference);
}

KC_HD float2 multiply_pairs(float2 a, float2 b) {
  uint64_t product;
  asm("mul.rn.f32x2 %0, %1, %2;" : "=l"(product) : "l"(pair_register(a)), "l"(pair_register(b)));
  return pair_in(product);
}

KC_HD float2 fma_pairs(float2 a, float2 b, float2 c) {
  uint64_t sum;
  asm("fma.rn.f32x2 %0, %1, %2, %3;"
      : "=l"(sum)
      : "l"(pair_register(a)), "l"(pair_register(b)), "l"(pair_register(c)));
  return pair_in(sum);
}

}  // namespace kernelc::cuda
