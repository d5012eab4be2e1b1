// Vectors of floats, to and from memory of any float type up to f32. The casts give the bits of
// numerics/narrow/narrow_float.hpp, but for the payload of a NaN.
#pragma once

#include <type_traits>
#include <utility>

#include "backends/cpu/simd/float_layer.hpp"
#include "numerics/narrow/block_scales.hpp"

namespace kernelc::cpu::KC_PATH {

using numerics::BF16;
using numerics::E4M3;
using numerics::E5M2;
using numerics::E8M0;
using numerics::F16;

template <class T>
[[gnu::always_inline]] inline Floats load_floats(const T* from) {
  if constexpr (std::is_same_v<T, float>) {
    return load<Floats>(from);
  } else if constexpr (std::is_same_v<T, F16>) {
    return from_f16(load<Shorts>(from));
  } else if constexpr (std::is_same_v<T, BF16>) {
    return Floats(FloatBits(to_words(load<Shorts>(from))) << 16);
  } else if constexpr (std::is_same_v<T, E5M2>) {
    return from_f16(to_shorts(load<Bytes>(from)) << 8);
  } else if constexpr (std::is_same_v<T, E4M3>) {
    // Moved up 7 bits, a magnitude is an f16 that is 2^8 too small. Only NaN carries into the exponent's top bit.
    const Shorts moved = to_shorts(load<Bytes>(from)) << 7;
    return from_f16((moved + (moved & 0x4000)) | (((moved & 0x3F80) + 0x80) & 0x4000)) * 0x1p8F;
  } else {
    const Words code = to_words(load<Bytes>(from));
    return Floats(code << 23 | (((code == 0) | (code == 0xFF)) & 0x400000));
  }
}

inline Words bf16_bits(Floats x) {
  const auto bits = FloatBits(x);
  return Words((is_nan(x) ? bits | 0x400000 : bits + 0x7FFF + (bits >> 16 & 1)) >> 16);
}

template <class Fp8>
Words fp8_bits(Floats x) {
  constexpr int kFractionBits = std::is_same_v<Fp8, E4M3> ? 3 : 2;
  const Floats size = least(magnitude(x), splat(numerics::Fp8Range<Fp8>::kLargest));
  return (is_nan(x) ? 0x7F : nearest_code<kFractionBits, Fp8::kBias>(size)) | (Words(x) >> 24 & 0x80);
}

// A subnormal float's first fraction bit is worth 2^-127, so the tie with 2^-126 lies higher there.
inline Words e8m0_bits(Floats x) {
  const auto size = Words(least(magnitude(x), splat(0x1p127F)));
  return x >= 0 ? (size < 0x600000 ? 0 : (size + 0x400000) >> 23) : 0xFF;
}

template <class T>
[[gnu::always_inline]] inline void save_floats(T* to, Floats x) {
  if constexpr (std::is_same_v<T, float>) {
    save(to, x);
  } else if constexpr (std::is_same_v<T, F16>) {
    save(to, to_f16(x));
  } else if constexpr (std::is_same_v<T, BF16>) {
    save(to, to_shorts(bf16_bits(x)));
  } else if constexpr (std::is_same_v<T, E8M0>) {
    save(to, to_bytes(e8m0_bits(x)));
  } else {
    save(to, to_bytes(fp8_bits<T>(x)));
  }
}

// These two touch only the first `count` elements, which are at most a vector's. The other lanes have zero bits.
template <class T>
Floats load_floats(const T* from, int64_t count) {
  T padded[kFloatLanes] = {};
  __builtin_memcpy(padded, from, count * sizeof(T));
  return load_floats(padded);
}

template <class T>
void save_floats(T* to, Floats x, int64_t count) {
  T padded[kFloatLanes];
  save_floats(padded, x);
  __builtin_memcpy(to, padded, count * sizeof(T));
}

// To the nearest values of T.
template <class T>
[[gnu::always_inline]] inline Floats rounded_to(Floats x) {
  if constexpr (std::is_same_v<T, BF16>) return Floats(FloatBits(bf16_bits(x)) << 16);
  T narrow[kFloatLanes];
  save_floats(narrow, x);
  return load_floats(narrow);
}

inline Words lane_numbers() {
  constexpr int32_t kNumbers[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
  return load<Words>(kNumbers);
}

// Merges all lanes, in a fixed order, and gives the result to each.
template <class Vector, class Merge>
[[gnu::always_inline]] inline Vector merge_lanes(Vector x, const Merge& merge) {
  const auto step = [&]<int Distance, int... Lane>(std::integer_sequence<int, Lane...>) {
    if constexpr (Distance < kFloatLanes) x = merge(x, __builtin_shufflevector(x, x, (Lane ^ Distance)...));
  };
  constexpr std::make_integer_sequence<int, kFloatLanes> kEach;
  step.template operator()<8>(kEach);
  step.template operator()<4>(kEach);
  step.template operator()<2>(kEach);
  step.template operator()<1>(kEach);
  return x;
}

inline float sum_of_lanes(Floats x) {
  return merge_lanes(x, [](Floats a, Floats b) { return a + b; })[0];
}

inline float most_of_lanes(Floats x) {
  return merge_lanes(x, [](Floats a, Floats b) { return most(a, b); })[0];
}

}  // namespace kernelc::cpu::KC_PATH
