// The peers of main.cpp: each chain as one C++ loop, compiled with -O3 -march=native -ffast-math. So erf, exp
// and tanh are the C library's vector functions.
#pragma once

#include <cstdint>

namespace kernelc::bench::loops {

inline constexpr int64_t kColumns = 256;
inline constexpr int64_t kHeadSize = 64;
inline constexpr int kDegree = 32;

// `tensors` has the chain's arguments, and then its results.
using Loop = void(void* const* tensors, int64_t rows);

Loop gelu_erf;
Loop gelu_tanh;
Loop silu_gate;
Loop rotary;
Loop batch_norm;
Loop bf16_silu_gate;
Loop bf16_scale_shift;
Loop integer_mask;
Loop adam;
Loop polynomial;

}  // namespace kernelc::bench::loops
