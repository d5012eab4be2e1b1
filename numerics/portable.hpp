// The little that numerics needs from a standard library, for both g++ and NVRTC, which has none.
#pragma once

#ifdef __CUDACC__
#define KC_HD __device__ __forceinline__
#define KC_UNROLL _Pragma("unroll")
#else
#include <cstdint>
#define KC_HD inline
#define KC_UNROLL _Pragma("GCC unroll 8")
#endif

namespace kernelc {

#ifdef __CUDACC__
using int8_t = signed char;
using uint8_t = unsigned char;
using int16_t = short;
using uint16_t = unsigned short;
using int32_t = int;
using uint32_t = unsigned;
using int64_t = long long;
using uint64_t = unsigned long long;
#endif

namespace numerics {

#ifdef __CUDACC__
// Through an intrinsic, the compiler would see tests of these bits for what they are, and use the FP64 units.
KC_HD uint64_t bits_of(double x) {
  uint64_t bits;
  asm("mov.b64 %0, %1;" : "=l"(bits) : "d"(x));
  return bits;
}
KC_HD uint32_t bits_of(float x) { return __float_as_uint(x); }
KC_HD double double_from(uint64_t bits) { return __longlong_as_double(static_cast<int64_t>(bits)); }
KC_HD float float_from(uint32_t bits) { return __uint_as_float(bits); }
KC_HD int bit_length(uint64_t x) { return 64 - __clzll(static_cast<int64_t>(x)); }
KC_HD int trailing_zeros(uint64_t nonzero) { return __ffsll(static_cast<int64_t>(nonzero)) - 1; }
KC_HD uint64_t multiply_high(uint64_t a, uint64_t b) { return __umul64hi(a, b); }
KC_HD double fused_multiply_add(double a, double b, double c) { return __fma_rn(a, b, c); }
KC_HD double unfused_multiply(double a, double b) { return __dmul_rn(a, b); }
KC_HD double square_root(double x) { return __dsqrt_rn(x); }
KC_HD float square_root(float x) { return __fsqrt_rn(x); }
#else
KC_HD uint64_t bits_of(double x) { return __builtin_bit_cast(uint64_t, x); }
KC_HD uint32_t bits_of(float x) { return __builtin_bit_cast(uint32_t, x); }
KC_HD double double_from(uint64_t bits) { return __builtin_bit_cast(double, bits); }
KC_HD float float_from(uint32_t bits) { return __builtin_bit_cast(float, bits); }
KC_HD int bit_length(uint64_t x) { return x == 0 ? 0 : 64 - __builtin_clzll(x); }
KC_HD int trailing_zeros(uint64_t nonzero) { return __builtin_ctzll(nonzero); }
KC_HD uint64_t multiply_high(uint64_t a, uint64_t b) {
  return static_cast<uint64_t>((static_cast<__uint128_t>(a) * b) >> 64);
}
KC_HD double fused_multiply_add(double a, double b, double c) { return __builtin_fma(a, b, c); }
KC_HD double unfused_multiply(double a, double b) { return a * b; }
KC_HD double square_root(double x) { return __builtin_sqrt(x); }
KC_HD float square_root(float x) { return __builtin_sqrtf(x); }
#endif

// For exponents from -126 to 127.
KC_HD float power_of_two(int exponent) { return float_from(static_cast<uint32_t>(exponent + 127) << 23); }

template <class T>
KC_HD constexpr T lesser(T a, T b) {
  return b < a ? b : a;
}

template <class T>
KC_HD constexpr T greater(T a, T b) {
  return a < b ? b : a;
}

KC_HD constexpr int64_t divide_up(int64_t x, int64_t unit) { return (x + unit - 1) / unit; }
KC_HD constexpr int64_t round_up(int64_t x, int64_t unit) { return divide_up(x, unit) * unit; }

}  // namespace numerics
}  // namespace kernelc
