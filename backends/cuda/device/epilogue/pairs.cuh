// Narrow floats two at a time, for code that computes the places of a run one after another. The *pair* of a value
// at place i holds the values of the places i and i - 1 if i is odd. If i is even, only its first half counts, and
// unless something reads that, the compiler drops the work. `pending` carries a value from the even place to the
// odd.
#pragma once

#include "backends/cuda/device/ptx/narrow.cuh"

namespace kernelc::cuda {

template <class T>
KC_HD uint32_t rounded_pair(int i, float value, float& pending) {
  if (i % 2 == 0) pending = value;
  return narrow_pair<T>(pending, value);
}

// T is F16 or BF16 from here on.
template <class T>
KC_HD uint32_t joined_pair(int i, T value, T& pending) {
  if (i % 2 == 0) pending = value;
  return pending.bits | uint32_t{value.bits} << 16;
}

template <class T>
KC_HD T half_of_pair(int i, uint32_t pair) {
  return {static_cast<uint16_t>(pair >> (i % 2 * 16))};
}

// Each result has the bits of f32's, rounded again: f32 has over twice the precision, so its own rounding changes
// nothing. Only fma exists for both types on every architecture.
template <class T>
KC_HD uint32_t fma_of_halves(uint32_t a, uint32_t b, uint32_t c) {
  uint32_t result;
  // NOLINTBEGIN(bugprone-branch-clone): it does not compare the text of asm.
  if constexpr (kSameType<T, F16>) {
    asm("fma.rn.f16x2 %0, %1, %2, %3;" : "=r"(result) : "r"(a), "r"(b), "r"(c));
  } else {
    asm("fma.rn.bf16x2 %0, %1, %2, %3;" : "=r"(result) : "r"(a), "r"(b), "r"(c));
  }
  // NOLINTEND(bugprone-branch-clone)
  return result;
}

inline constexpr uint32_t kSignsOfHalves = 0x80008000;
template <class T>
inline constexpr uint32_t kOnesOfHalves = kSameType<T, F16> ? 0x3C003C00 : 0x3F803F80;

template <class T>
KC_HD uint32_t addf_halves(uint32_t a, uint32_t b) {
  return fma_of_halves<T>(a, kOnesOfHalves<T>, b);
}

template <class T>
KC_HD uint32_t subf_halves(uint32_t a, uint32_t b) {
  return fma_of_halves<T>(b, kSignsOfHalves | kOnesOfHalves<T>, a);
}

// Adding -0 keeps the sign of either zero.
template <class T>
KC_HD uint32_t mulf_halves(uint32_t a, uint32_t b) {
  return fma_of_halves<T>(a, b, kSignsOfHalves);
}

}  // namespace kernelc::cuda
