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
    return __ldg(reinterpret_cast<const uint32_t*>(place));
  } else {
    return __ldg(place);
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

// Adds a 16x8 block of partial sums. The scales are those of the thread's two rows and two columns.
KC_HD void add_scaled(const float (&fresh)[4], float2 rows, float2 columns, float (&sums)[4]) {
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    sums[i] = __fmaf_rn(fresh[i], (i < 2 ? rows.x : rows.y) * (i % 2 == 0 ? columns.x : columns.y), sums[i]);
  }
}

// The scales of one block of K for a warp's 16 rows, out of a stage of the TMA pipeline. That has a word for
// each block of rows: an f32, or an E8M0 for each slice.
template <class Form>
class StageScales {
 public:
  KC_HD StageScales(uint32_t scales_a, uint32_t scales_b, int row, int slice) : b_(scales_b), shift_(8 * slice) {
    const auto of_half = [&](int half) {
      return decode<A>(load_shared<uint32_t>(scales_a + (row + Fragment::row(half)) / A::kBlockRows * 4));
    };
    rows_ = {of_half(0), of_half(1)};
  }

  // `column` is the fragment's first in the tile.
  KC_HD void add(const SumFragment<float, 8>& fresh, int column, SumFragment<float, 8>& sums) const {
    float2 columns{};
    if constexpr (B::kBlockRows > 1) {
      columns.x = columns.y = decode<B>(load_shared<uint32_t>(b_ + column / B::kBlockRows * 4));
    }
#pragma unroll
    for (int j = 0; j < 8; ++j) {
      if constexpr (B::kBlockRows == 1) {
        const auto words = load_shared<uint2>(b_ + (column + Fragment::column(2 * j)) * 4);
        columns = {decode<B>(words.x), decode<B>(words.y)};
      }
      add_scaled(fresh.blocks[j], rows_, columns, sums.blocks[j]);
    }
  }

 private:
  using A = typename Form::A;
  using B = typename Form::B;
  using Fragment = SumFragment<float, 8>;

  template <class Side>
  KC_HD float decode(uint32_t word) const {
    return decode_scale<Side>(Side::kScale == ScaleType::kE8m0 ? word >> shift_ : word);
  }

  uint32_t b_;
  int shift_;
  float2 rows_;
};

}  // namespace kernelc::cuda
