// The instructions on vectors of floats that the compiler's operators don't reach, or reach badly.
#pragma once

#include "backends/cpu/simd/vectors.hpp"

namespace kernelc::cpu::KC_PATH {

inline constexpr int64_t kFloatLanes = kWordLanes;

// Each has that many lanes, as Words does.
using Floats = float __attribute__((vector_size(4 * kFloatLanes)));
using FloatBits = uint32_t __attribute__((vector_size(4 * kFloatLanes)));
using Shorts = uint16_t __attribute__((vector_size(2 * kFloatLanes)));
using Bytes = uint8_t __attribute__((vector_size(kFloatLanes)));

// The narrowing functions take lanes that fit. `most` and `least` give b if either is NaN.
#if defined(__AVX512F__)

// The masked forms, since g++ 12 warns of an uninitialised value inside the plain ones.
inline constexpr __mmask16 kAllLanes = 0xFFFF;

inline Floats fused(Floats a, Floats b, Floats c) { return _mm512_fmadd_ps(a, b, c); }
inline Floats square_root(Floats x) { return _mm512_maskz_sqrt_ps(kAllLanes, x); }
inline Floats most(Floats a, Floats b) { return _mm512_maskz_max_ps(kAllLanes, a, b); }
inline Floats least(Floats a, Floats b) { return _mm512_maskz_min_ps(kAllLanes, a, b); }
inline Words to_words(Bytes x) { return Words(_mm512_maskz_cvtepu8_epi32(kAllLanes, __m128i(x))); }
inline Words to_words(Shorts x) { return Words(_mm512_maskz_cvtepu16_epi32(kAllLanes, __m256i(x))); }
inline Shorts to_shorts(Bytes x) { return Shorts(_mm256_cvtepu8_epi16(__m128i(x))); }
inline Shorts to_shorts(Words x) { return Shorts(_mm512_maskz_cvtepi32_epi16(kAllLanes, __m512i(x))); }
inline Bytes to_bytes(Words x) { return Bytes(_mm512_maskz_cvtepi32_epi8(kAllLanes, __m512i(x))); }
inline Floats from_f16(Shorts x) { return _mm512_maskz_cvtph_ps(kAllLanes, __m256i(x)); }
inline Shorts to_f16(Floats x) { return Shorts(_mm512_maskz_cvtps_ph(kAllLanes, x, _MM_FROUND_TO_NEAREST_INT)); }

#elif defined(__AVX2__)

inline Floats fused(Floats a, Floats b, Floats c) { return _mm256_fmadd_ps(a, b, c); }
inline Floats square_root(Floats x) { return _mm256_sqrt_ps(x); }
inline Floats most(Floats a, Floats b) { return _mm256_max_ps(a, b); }
inline Floats least(Floats a, Floats b) { return _mm256_min_ps(a, b); }
inline Words to_words(Bytes x) { return Words(_mm256_cvtepu8_epi32(_mm_cvtsi64_si128(int64_t(x)))); }
inline Words to_words(Shorts x) { return Words(_mm256_cvtepu16_epi32(__m128i(x))); }
inline Shorts to_shorts(Bytes x) { return Shorts(_mm_cvtepu8_epi16(_mm_cvtsi64_si128(int64_t(x)))); }
inline Shorts to_shorts(Words x) {
  return Shorts(_mm_packus_epi32(_mm256_castsi256_si128(__m256i(x)), _mm256_extracti128_si256(__m256i(x), 1)));
}
inline Bytes to_bytes(Words x) {
  const auto shorts = __m128i(to_shorts(x));
  return Bytes(_mm_cvtsi128_si64(_mm_packus_epi16(shorts, shorts)));
}
inline Floats from_f16(Shorts x) { return _mm256_cvtph_ps(__m128i(x)); }
inline Shorts to_f16(Floats x) { return Shorts(_mm256_cvtps_ph(x, _MM_FROUND_TO_NEAREST_INT)); }

#else

inline Floats fused(Floats a, Floats b, Floats c) {
  for (int i = 0; i < kFloatLanes; ++i) c[i] = __builtin_fmaf(a[i], b[i], c[i]);
  return c;
}
inline Floats square_root(Floats x) {
  for (int i = 0; i < kFloatLanes; ++i) x[i] = __builtin_sqrtf(x[i]);
  return x;
}
inline Floats most(Floats a, Floats b) { return a > b ? a : b; }
inline Floats least(Floats a, Floats b) { return a < b ? a : b; }
inline Shorts to_shorts(Bytes x) { return __builtin_convertvector(x, Shorts); }
inline Shorts to_shorts(Words x) { return __builtin_convertvector(x, Shorts); }
inline Words to_words(Shorts x) { return __builtin_convertvector(x, Words); }
inline Words to_words(Bytes x) { return to_words(to_shorts(x)); }
inline Bytes to_bytes(Words x) { return __builtin_convertvector(to_shorts(x), Bytes); }

inline Floats from_f16(Shorts x) {
  const Words bits = to_words(x);
  const Words code = bits & 0x7FFF;
  const Words normal = (code << 13) + (code >= 0x7C00 ? 224 << 23 : 112 << 23);
  const auto subnormal = Words(__builtin_convertvector(code, Floats) * 0x1p-24F);
  return Floats(FloatBits(code < 0x400 ? subnormal : normal) | FloatBits(bits & 0x8000) << 16);
}

#endif

// It may round twice.
inline Floats multiply_add(Floats a, Floats b, Floats c) {
#if defined(__FP_FAST_FMAF) || defined(__AVX2__) || defined(__ARM_FEATURE_FMA)
  return fused(a, b, c);
#else
  return a * b + c;
#endif
}

inline Floats splat(float x) { return x - Floats{}; }
inline Floats magnitude(Floats x) { return Floats(Words(x) & INT32_MAX); }
inline Floats with_sign_of(Floats size, Floats x) { return Floats(Words(size) | (Words(x) & INT32_MIN)); }
inline Words is_nan(Floats x) { return x != x; }  // NOLINT(misc-redundant-expression)

// The code of the float nearest to `size` in a format with that many fraction bits and that bias. Adding a power of
// two whose last place is the result's has the adder do the rounding.
template <int FractionBits, int Bias>
Words nearest_code(Floats size) {
  constexpr int kDropped = 23 - FractionBits;
  constexpr int kLeastNormal = (128 - Bias) << 23;
  const auto binade = Words(most(Floats(Words(size) & 0x7F800000), Floats(Words{} + kLeastNormal)));
  const Words units = Words(size + Floats(binade + (kDropped << 23))) & 0xFFFF;
  return ((binade - kLeastNormal) >> kDropped) + units;
}

#ifndef __AVX2__
inline Shorts to_f16(Floats x) {
  const Words code = nearest_code<10, 15>(least(magnitude(x), splat(0x1p16F)));
  return to_shorts((is_nan(x) ? 0x7FFF : code) | (Words(x) >> 16 & 0x8000));
}
#endif

}  // namespace kernelc::cpu::KC_PATH
