// Writes runs of floats to a scaled output: FP8 data, and a scale for each block.
#pragma once

#include "backends/cuda/device/block.cuh"
#include "backends/cuda/device/epilogue/fused_expr.cuh"
#include "numerics/narrow/block_scales.hpp"

namespace kernelc::cuda {

// NaN for an infinity, which the cast would saturate. It changes no other value, and no zero's sign.
KC_HD float finite_or_nan(float x) { return __fmaf_rn(x, 0, x); }

// The same for each. As volatile assembly it is done once, where the compiler would repeat it to save registers.
template <int N>
KC_HD void make_finite_or_nan(float (&values)[N]) {
#pragma unroll
  for (float& x : values) asm volatile("fma.rn.f32 %0, %1, 0f00000000, %1;" : "=f"(x) : "f"(x));
}

// The bits of the largest magnitude among the first `count`. A NaN's lie above infinity's. `MayBeInfinite` is false
// after `make_finite_or_nan`.
template <bool FiniteOnly, bool MayBeInfinite = true, int N>
KC_HD uint32_t largest_bits(const float (&values)[N], int count) {
  float largest = 0;
#pragma unroll
  for (int i = 0; i < N; ++i) {
    if (i >= count) continue;
    // fmaxf skips a NaN.
    largest = FiniteOnly ? fmaxf(largest, fabsf(MayBeInfinite ? finite_or_nan(values[i]) : values[i]))
                         : maximumf(largest, fabsf(values[i]));
  }
  return __float_as_uint(largest);
}

// `MayBeInfinite` can be false too where an infinite value comes with a multiplier of NaN.
template <class Fp8, bool MayBeInfinite = true, int N>
KC_HD Run<Fp8, N> scaled_to(const float (&values)[N], float multiplier) {
  const auto scaled = [&](int i) { return (MayBeInfinite ? finite_or_nan(values[i]) : values[i]) * multiplier; };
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
    uint32_t largest = largest_bits<!kMx>(values, count);
#pragma unroll
    for (int apart = 1; apart < Block / N; apart *= 2)
      largest = max(largest, __shfl_xor_sync(kWholeWarp, largest, apart));
    return scale_for(largest);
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
    return scaled_to<Fp8, !kMx>(values, found.multiplier);
  }

  // The same for several runs, each in a block of its own, whose Spots spot(layer) gives.
  // A block's lanes share out the layers, so that each finds and writes one scale.
  template <class Addressing, int Layers, int N, class SpotOf>
  KC_HD static void scale_runs(float (&values)[Layers][N], const SpotOf& spot, const Strided& scales,
                               Run<Fp8, N> (&data)[Layers]) {
    constexpr int kLanes = Block / N;
    static_assert(Layers <= kLanes);
    // A lane may get a block in which its own run is missing. So -1 stands for no values.
    int32_t largest[Layers];
#pragma unroll
    for (int layer = 0; layer < Layers; ++layer) {
      const int count = spot(layer).count;
      if constexpr (!kMx) make_finite_or_nan(values[layer]);
      const uint32_t bits = largest_bits<!kMx, false>(values[layer], Addressing::template filled<N>(count));
      largest[layer] = count > 0 ? static_cast<int32_t>(bits) : -1;
    }
    // In each round, a lane keeps half of its layers and hands the others over.
#pragma unroll
    for (int apart = 1; apart < kLanes; apart *= 2) {
      const bool is_odd = (threadIdx.x & apart) != 0;
#pragma unroll
      for (int layer = 0; layer < Layers; layer += 2 * apart) {
        const int32_t even = largest[layer];
        const int32_t odd = apart < Layers ? largest[(layer + apart) % Layers] : even;
        largest[layer] = max(is_odd ? odd : even, __shfl_xor_sync(kWholeWarp, is_odd ? even : odd, apart));
      }
    }
    const auto found = scale_for(max(largest[0], 0));
    auto block = spot(static_cast<int>(threadIdx.x % Layers)).first;
    auto& column = block.at[sizeof block.at / sizeof block.at[0] - 1];
    column = static_cast<Chunk<sizeof column>>(column) / Block;
    if (largest[0] >= 0 && threadIdx.x % kLanes < Layers)
      *block.template in<decltype(found.scale)>(scales) = found.scale;
#pragma unroll
    for (int layer = 0; layer < Layers; ++layer) {
      const float multiplier =
          Layers == 1 ? found.multiplier : __shfl_sync(kWholeWarp, found.multiplier, layer, kLanes);
      data[layer] = scaled_to<Fp8, false>(values[layer], multiplier);
    }
  }

 private:
  static constexpr bool kMx = Block == numerics::kMxBlock;

  KC_HD static auto scale_for(uint32_t largest) {
    if constexpr (kMx) return numerics::mx_scale<Fp8>(largest, Rounding);
    if constexpr (!kMx) return numerics::float_scale<Fp8>(__uint_as_float(largest));
  }
};

}  // namespace kernelc::cuda
