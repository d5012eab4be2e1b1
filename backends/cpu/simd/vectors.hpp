// What all vector kernels share. The build names a layer (KC_LAYER) and a namespace (KC_PATH) for each path.
//
// A layer gives vector types and tile sizes; `fused`, which rounds once, and `multiply_add`, which may round twice;
// conversions; and the digits' product. The rest is written with the compiler's vector operators.
#pragma once

#include KC_LAYER
#include "backends/cpu/core/kernels.hpp"

// Keeps arrays of vectors in registers.
#define KC_UNROLL_ALL _Pragma("GCC unroll 32")

namespace kernelc::cpu::KC_PATH {

inline constexpr int64_t kTileColumns = int64_t{kTileVectors} * kLanes;
inline constexpr int64_t kWordLanes = int64_t{2} * kLanes;
inline constexpr int64_t kDigitColumns = kDigitVectors * kWordLanes;
static_assert(kMostTileRows % kTileRows == 0 && kTileRows % kWordBytes == 0 && kTileRows % kLanes == 0);
static_assert(kMostTileColumns % kTileColumns == 0 && kMostTileColumns % kDigitColumns == 0);

template <class Vector>
Vector load(const void* from) {
  Vector x;
  __builtin_memcpy(&x, from, sizeof x);
  return x;
}

template <class Vector>
void save(void* to, Vector x) {
  __builtin_memcpy(to, &x, sizeof x);
}

// Past the caches, to an aligned address.
template <class Vector>
[[gnu::always_inline]] inline void stream(void* to, Vector x) {
#if defined(__AVX512F__)
  _mm512_stream_si512(static_cast<__m512i*>(to), __m512i(x));
#elif defined(__AVX2__)
  _mm256_stream_si256(static_cast<__m256i*>(to), __m256i(x));
#else
  save(to, x);
#endif
}

inline void finish_streams() {
#ifdef __AVX2__
  _mm_sfence();
#endif
}

// Subtracting +0 changes no value, not even -0.
inline Doubles splat(double x) { return x - Doubles{}; }
inline Doubles magnitude(Doubles x) { return Doubles(Longs(x) & INT64_MAX); }
inline Doubles keep_if(Longs mask, Doubles x) { return Doubles(Longs(x) & mask); }
inline Doubles least(Doubles a, Doubles b) { return a < b ? a : b; }
inline Doubles most(Doubles a, Doubles b) { return a > b ? a : b; }

// The nearest multiple of a power of two, ties to even, for |x| below 2^51 of them.
inline Doubles nearest_multiple(Doubles x, double unit) { return (x + 0x1.8p52 * unit) - 0x1.8p52 * unit; }

// No quotient lies within 1 / (2 · modulus) of a tie, which is far more than its error.
inline Doubles reduced(Doubles x, const Reducer& by) {
  const Doubles quotient = nearest_multiple(multiply_add(x, splat(by.inverse), splat(by.offset)), 1);
  return multiply_add(quotient, splat(-by.modulus), x);
}

// Each lane's word, from four integers that fit a byte.
inline Ints join_bytes(const Doubles (&bytes)[kWordBytes], bool is_signed) {
  const Doubles low = multiply_add(bytes[1], splat(0x1p8), bytes[0]);
  const Doubles high = multiply_add(bytes[3], splat(0x1p8), bytes[2]);
  // The sum needs a signed top byte and unsigned lower ones. The others are moved by 128, and flipped back.
  const int32_t moved = is_signed ? 0x808080 : INT32_MIN;
  return truncate(multiply_add(high, splat(0x1p16), low + static_cast<double>(moved))) ^ moved;
}

inline Doubles byte_of(Ints words, int64_t byte) { return to_doubles((words >> (8 * byte)) & 0xFF); }

// From 8 up, a code of numerics::encode_guard_sum is a double's exponent and first three fraction bits.
inline constexpr int64_t kGuardCodeBias = int64_t{1025} * 8;
inline constexpr double kIntegerPlace = 0x1p52;

inline Doubles decode_guard(Doubles code) {
  const auto bits = Longs(code + (kIntegerPlace + kGuardCodeBias)) & 0x3FFF;
  return code < 8 ? code : Doubles(bits << 49);
}

}  // namespace kernelc::cpu::KC_PATH
