// Writes runs of floats to a scaled output: FP8 data, and a scale for each block.
#pragma once

#include "backends/cuda/device/block.cuh"
#include "backends/cuda/device/run.cuh"
#include "numerics/narrow/block_scales.hpp"

namespace kernelc::cuda {

// The bits of the largest magnitude among the first `count`.
template <bool FiniteOnly, int N>
KC_HD uint32_t largest_bits(const float (&values)[N], int count) {
  uint32_t largest = 0;
#pragma unroll
  for (int i = 0; i < N; ++i) {
    if (i < count && (!FiniteOnly || isfinite(values[i]))) largest = max(largest, __float_as_uint(values[i]) << 1);
  }
  return largest >> 1;
}

template <class Fp8, int N>
KC_HD Run<Fp8, N> scaled_to(const float (&values)[N], float multiplier) {
  // The cast would saturate an infinity, so this makes it NaN first. It changes no other value, and no zero's sign.
  const auto scaled = [&](int i) { return __fmaf_rn(values[i], 0, values[i] * multiplier); };
  Run<Fp8, N> data;
#pragma unroll
  for (int i = 0; i < N; i += 4)
    data.words[i / 4] = narrow_four<Fp8>(scaled(i), scaled(i + 1), scaled(i + 2), scaled(i + 3));
  return data;
}

struct NoBlocks {
  static constexpr int kBlock = 0;
};

// Blocks along the last axis, each of which is the runs of neighbouring lanes.
template <class Fp8, int Block, numerics::MxRounding Rounding>
struct RowBlocks {
  using Data = Fp8;
  static constexpr int kBlock = Block;

  // The whole warp must call it.
  template <int N>
  KC_HD static auto scale_of(const float (&values)[N], int count) {
    constexpr bool kMx = Block == numerics::kMxBlock;
    uint32_t largest = largest_bits<!kMx>(values, count);
#pragma unroll
    for (int apart = 1; apart < Block / N; apart *= 2)
      largest = max(largest, __shfl_xor_sync(kWholeWarp, largest, apart));
    if constexpr (kMx) return numerics::mx_scale<Fp8>(largest, Rounding);
    if constexpr (!kMx) return numerics::float_scale<Fp8>(__uint_as_float(largest));
  }

  // `first` is the place of the lane's run of N.
  template <int N, class Scale, int Rank>
  KC_HD static void store_scale(Scale scale, int count, Place<Rank> first, const Strided& scales) {
    first.at[Rank - 1] = static_cast<uint64_t>(first.at[Rank - 1]) / Block;
    if (count > 0 && lane_index() % (Block / N) == 0) *first.template in<Scale>(scales) = scale;
  }

  // Writes the scale, and returns the data. The whole warp must call it.
  template <int N, int Rank>
  KC_HD static Run<Fp8, N> to_scaled(const float (&values)[N], int count, const Place<Rank>& first,
                                     const Strided& scales) {
    const auto found = scale_of(values, count);
    store_scale<N>(found.scale, count, first, scales);
    return scaled_to<Fp8>(values, found.multiplier);
  }
};

}  // namespace kernelc::cuda
