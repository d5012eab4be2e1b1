// Reading the scales of FP8 operands, and applying them as partial sums move to f32.
#pragma once

#include "backends/cuda/device/mainloop/fragment.cuh"
#include "backends/cuda/device/mainloop/gemm_operands.hpp"
#include "backends/cuda/device/ptx/shared_memory.cuh"

namespace kernelc::cuda {

// Fetching and decoding are apart so that a thread can go on while the bits are on their way.
template <class Form>
KC_HD uint32_t fetch_scale(const uint8_t* place) {
  if constexpr (Form::kScale == ScaleType::kF32) {
    return load_global(reinterpret_cast<const uint32_t*>(place));
  } else {
    return load_global(place);
  }
}

// Of an E8M0, it takes the low byte.
template <class Form>
KC_HD float decode_scale(uint32_t bits) {
  if constexpr (Form::kScale == ScaleType::kF32) {
    return __uint_as_float(bits);
  } else {
    // Byte 0 is a subnormal. Byte 255 comes out as infinity, which the multiply-add turns into NaN.
    const float power = __uint_as_float(numerics::greater((bits & 0xFF) << 23, 1U << 22));
    return __fmaf_rn(power, 0, power);
  }
}

// The same two for a row's scale that waits for the epilogue.
template <class Form>
KC_HD uint32_t fetch_last_scale(const GemmOperand& x, int64_t matrix, int64_t row) {
  if constexpr (Form::kFp4) {
    return load_global(reinterpret_cast<const uint32_t*>(x.tensor_scales + matrix * x.tensor_scale_stride));
  } else {
    return fetch_scale<Form>(x.scale<Form>(matrix, row, 0));
  }
}

template <class Form>
KC_HD float decode_last_scale(uint32_t bits) {
  return Form::kFp4 ? __uint_as_float(bits) : decode_scale<Form>(bits);
}

// Adds a 16x8 block of partial sums. The scales are those of the thread's two rows and two columns.
KC_HD void add_scaled(const float (&fresh)[4], float2 rows, float2 columns, float (&sums)[4]) {
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    sums[i] = __fmaf_rn(fresh[i], (i < 2 ? rows.x : rows.y) * (i % 2 == 0 ? columns.x : columns.y), sums[i]);
  }
}

}  // namespace kernelc::cuda
