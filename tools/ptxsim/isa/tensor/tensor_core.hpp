// The arithmetic of tensor cores, apart from where any instruction keeps its operands.
#pragma once

#include <cstdint>

#include "tools/ptxsim/ptx/types.hpp"

namespace kernelc::ptxsim {

// For each block of k: the exact products and c are cut to `aligned_bits` fraction bits below the largest exponent
// among them, added exactly, and the sum is truncated to `result_bits`. That is c for the next block.
struct Accumulation {
  int block;
  int aligned_bits;
  int result_bits;
  // FP8 is widened to f16 and summed from zero, k mod 4 in {0, 1} first; then c is added, to nearest.
  bool through_f16 = false;
};

enum class TensorUnit : uint8_t { kMmaSync, kWgmma, kTcgen05 };

Accumulation accumulation_of(TensorUnit unit, int sm, Type input);

inline constexpr int kMaxProductSide = 256;
inline constexpr int kMaxProductWords = 8;

// c += a b. Along k, the operands are packed into 32-bit words, lowest element first.
struct MatrixProduct {
  int m, n, k_words;  // m and n are multiples of 8.
  Type a_type, b_type;
  Accumulation accumulation;
  bool saturate = false;              // For integers.
  const uint32_t* a = nullptr;        // [m][k_words]
  const uint32_t* b = nullptr;        // [k_words][n]
  uint32_t* c = nullptr;              // [m][n] of s32 or f32
  const uint8_t* a_scales = nullptr;  // E8M0, [m]; both or neither.
  const uint8_t* b_scales = nullptr;  // [n]

  int k() const { return k_words * 4 / static_cast<int>(bytes_of(a_type)); }
  uint64_t multiply_adds() const { return static_cast<uint64_t>(m) * n * k(); }
};

void multiply_accumulate(const MatrixProduct& product);

}  // namespace kernelc::ptxsim
