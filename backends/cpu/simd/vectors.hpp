// What all vector kernels share. The build names a layer (KC_LAYER) and a namespace (KC_PATH) for each path.
//
// A layer gives vector types and tile sizes; `fused`, which rounds once, and `multiply_add`, which may round twice;
// conversions; and the digits' product. The rest is written with the compiler's vector operators.
#pragma once

#include <type_traits>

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

// Calls visit(std::integral_constant) with a count from 1 to `Most`.
template <int Most, class Visit>
void with_count(int64_t count, const Visit& visit) {
  if constexpr (Most > 1) {
    if (count < Most) return with_count<Most - 1>(count, visit);
  }
  visit(std::integral_constant<int, Most>{});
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

}  // namespace kernelc::cpu::KC_PATH
