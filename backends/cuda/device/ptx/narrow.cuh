// Casts between f32 and the narrow floats, by the hardware where it has them. They give the bits of
// numerics/narrow/narrow_float.hpp, but for the sign and payload of a NaN.
#pragma once

#include "numerics/narrow/narrow_float.hpp"

namespace kernelc::cuda {

using numerics::BF16;
using numerics::E4M3;
using numerics::E5M2;
using numerics::E8M0;
using numerics::F16;

template <class A, class B>
inline constexpr bool kSameType = false;
template <class A>
inline constexpr bool kSameType<A, A> = true;

inline constexpr bool kCastsFp8 = __CUDA_ARCH__ >= 890;

// Two FP8 values to two f16, which is exact. In every pair, the first value has the lower bits.
template <class Fp8>
KC_HD uint32_t fp8_pair_to_f16(uint16_t pair) {
  uint32_t halves = __byte_perm(pair, 0, 0x1404);
  if constexpr (kSameType<Fp8, E4M3> && kCastsFp8) {
    asm("cvt.rn.f16x2.e4m3x2 %0, %1;" : "=r"(halves) : "h"(pair));
  } else if constexpr (kSameType<Fp8, E4M3>) {
    // Moved down a bit, a magnitude is an f16 that is 2^8 too small. Only NaN carries into the exponent's top bit.
    const uint32_t magnitudes = (halves & 0x7F007F00) >> 1;
    const uint32_t small = magnitudes | (halves & 0x80008000) | ((magnitudes + 0x00800080) & 0x40004000);
    asm("mul.rn.f16x2 %0, %1, %2;" : "=r"(halves) : "r"(small), "r"(0x5C005C00));
  }
  return halves;
}

KC_HD float widen(float x) { return x; }
KC_HD double widen(double x) { return x; }
KC_HD float widen(BF16 x) { return __uint_as_float(uint32_t{x.bits} << 16); }
KC_HD float widen(F16 x) {
  float wide;
  asm("cvt.f32.f16 %0, %1;" : "=f"(wide) : "h"(x.bits));
  return wide;
}
KC_HD float widen(E4M3 x) { return widen(F16{static_cast<uint16_t>(fp8_pair_to_f16<E4M3>(x.bits))}); }
KC_HD float widen(E5M2 x) { return widen(F16{static_cast<uint16_t>(x.bits << 8)}); }
KC_HD float widen(E8M0 x) { return x.to_float(); }

// T is F16, BF16, E4M3 or E5M2, here and in narrow_pair.
template <class T>
KC_HD float2 widen_pair(uint32_t pair) {
  if constexpr (sizeof(T) == 1) {
    return widen_pair<F16>(fp8_pair_to_f16<T>(static_cast<uint16_t>(pair)));
  } else {
    return {widen(T{static_cast<uint16_t>(pair)}), widen(T{static_cast<uint16_t>(pair >> 16)})};
  }
}

// Adding a power of two whose last place is the result's has the adder do the rounding.
template <class Fp8>
KC_HD uint32_t fp8_code_by_adding(float x) {
  constexpr int kFractionBits = kSameType<Fp8, E4M3> ? 3 : 2;
  constexpr int kDropped = 23 - kFractionBits;
  constexpr uint32_t kLeastNormal = uint32_t{128 - Fp8::kBias} << 23;
  const float magnitude = fminf(fabsf(x), kSameType<Fp8, E4M3> ? 448.0F : 57344.0F);
  const uint32_t binade = max(__float_as_uint(magnitude) & 0x7F800000, kLeastNormal);
  const uint32_t units = __float_as_uint(__fadd_rn(magnitude, __uint_as_float(binade + (kDropped << 23)))) & 0xFF;
  const uint32_t code = ((binade - kLeastNormal) >> kDropped) + units;
  return isnan(x) ? Fp8::kNan : code | (__float_as_uint(x) >> 24 & Fp8::kSign);
}

template <class T>
KC_HD uint32_t narrow_pair(float first, float second) {
  uint32_t pair = 0;
  // NOLINTBEGIN(bugprone-branch-clone): it does not compare the text of asm.
  if constexpr (kSameType<T, F16>) {
    asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(second), "f"(first));
  } else if constexpr (kSameType<T, BF16>) {
    asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(second), "f"(first));
  } else if constexpr (!kCastsFp8) {
    pair = fp8_code_by_adding<T>(first) | fp8_code_by_adding<T>(second) << 8;
  } else {
    uint16_t bytes;
    if constexpr (kSameType<T, E4M3>) {
      asm("cvt.rn.satfinite.e4m3x2.f32 %0, %1, %2;" : "=h"(bytes) : "f"(second), "f"(first));
    } else {
      asm("cvt.rn.satfinite.e5m2x2.f32 %0, %1, %2;" : "=h"(bytes) : "f"(second), "f"(first));
    }
    pair = bytes;
  }
  // NOLINTEND(bugprone-branch-clone)
  return pair;
}

// In this form ptxas has the second pair's cast do the joining.
KC_HD uint32_t join_fp8_pairs(uint32_t first, uint32_t second) {
  uint32_t word;
  asm("mov.b32 %0, {%1, %2};" : "=r"(word) : "h"(static_cast<uint16_t>(first)), "h"(static_cast<uint16_t>(second)));
  return word;
}

template <class Fp8>
KC_HD uint32_t narrow_four(float a, float b, float c, float d) {
  return join_fp8_pairs(narrow_pair<Fp8>(a, b), narrow_pair<Fp8>(c, d));
}

// widen(narrow<BF16>(x)) in one instruction: the upper half of a pair is an f32 already.
KC_HD float rounded_to_bf16(float x) { return __uint_as_float(narrow_pair<BF16>(0, x)); }

// T is any float type.
template <class T>
KC_HD T narrow(float x) {
  if constexpr (kSameType<T, float> || kSameType<T, double>) {
    return x;
  } else if constexpr (kSameType<T, E8M0>) {
    // A subnormal float's first fraction bit is worth 2^-127, so the tie with 2^-126 lies higher there.
    const uint32_t magnitude = __float_as_uint(fabsf(x));
    const uint32_t code = magnitude < 0x600000 ? 0 : min((magnitude + 0x400000) >> 23, E8M0::kNan - 1);
    return {static_cast<uint8_t>(x >= 0 ? code : E8M0::kNan)};
  } else {
    return {static_cast<decltype(T::bits)>(narrow_pair<T>(x, 0))};
  }
}

}  // namespace kernelc::cuda
