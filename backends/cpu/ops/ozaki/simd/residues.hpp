// Reduces vectors of integers, and packs them as bytes.
#pragma once

#include "backends/cpu/ops/ozaki/kernels.hpp"
#include "backends/cpu/simd/vectors.hpp"

namespace kernelc::cpu::KC_PATH {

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
