// Multiplies FP8 values by their blocks' scales. `Traits` is a TileConfig with the types Fp8, Scale, Real and Out.
#pragma once

#include "backends/cuda/device/aligned_patch.cuh"
#include "backends/cuda/device/ptx/dependent_launch.cuh"
#include "backends/cuda/ops/quantize/arguments.hpp"

namespace kernelc::cuda {

template <class Traits>
KC_HD void load_scales(const DequantizeArguments& job, const Spot<Traits::kRank>& spot,
                       typename Traits::Scale (&scales)[Traits::kRun]) {
  constexpr int kRank = Traits::kRank;
  Place<kRank> block = spot.first;
#pragma unroll
  for (int axis = 0; axis < kRank; ++axis) {
    const uint64_t size = job.blocks[backends::kAxes - kRank + axis];
    if (size > 1) block.at[axis] = static_cast<int64_t>(block.at[axis] / size);
  }
  const auto* scale = block.template in<typename Traits::Scale>(job.in.scales);
  const int64_t stride = job.in.scales.strides[kColumnAxis];
  const int64_t width = job.blocks[kColumnAxis];
  int left =
      stride == 0 ? spot.count : static_cast<int>((block.at[kRank - 1] + 1) * width - spot.first.at[kRank - 1]);
  scales[0] = spot.count > 0 ? *scale : typename Traits::Scale{};
#pragma unroll
  for (int i = 1; i < Traits::kRun; ++i) {
    scales[i] = scales[i - 1];
    if (--left == 0 && i < spot.count) {
      scale += stride;
      scales[i] = *scale;
      left = static_cast<int>(width);
    }
  }
}

template <class Traits>
KC_HD void load_scales(const DequantizeArguments& job, const Spot<Traits::kRank, AlignedAddressing>& spot,
                       typename Traits::Scale (&scales)[Traits::kRun]) {
  using Scale = typename Traits::Scale;
  AlignedPlace<Traits::kRank> block;
#pragma unroll
  for (int axis = 0; axis < Traits::kRank; ++axis)
    block.at[axis] = spot.first.at[axis] / job.by_blocks[backends::kAxes - Traits::kRank + axis];
  const Scale only = spot.count > 0 ? *block.template in<Scale>(job.in.scales) : Scale{};
#pragma unroll
  for (Scale& scale : scales) scale = only;
}

template <class Traits>
__global__ void __launch_bounds__(kBlockThreads) dequantize(const __grid_constant__ DequantizeArguments job) {
  constexpr int N = Traits::kRun;
  using Real = typename Traits::Real;
  using Out = typename Traits::Out;
  await_prior_grids();
  for_each_patch<Traits>(job.patching, [&](const auto& patch) {
    Run<typename Traits::Fp8, N> data[Traits::kLayers];
    typename Traits::Scale scales[Traits::kLayers][N];
    Run<Out, N> out[Traits::kLayers];
#pragma unroll
    for (int layer = 0; layer < Traits::kLayers; ++layer) {
      patch.load(data[layer], job.in.data, layer);
      load_scales<Traits>(job, patch.spot(layer), scales[layer]);
    }
#pragma unroll
    for (int layer = 0; layer < Traits::kLayers; ++layer) {
      patch.settle(data[layer], job.in.data);
      float pending = 0;
#pragma unroll
      for (int i = 0; i < N; ++i) {
        const float2 pair = widen_pair<typename Traits::Fp8>(data[layer].words[i / 4] >> (i % 4 / 2 * 16));
        const Real product = Real{i % 2 == 0 ? pair.x : pair.y} * Real{widen(scales[layer][i])};
        if constexpr (kSameType<Out, Real>) {
          out[layer].set(i, product);
        } else {
          out[layer].set_pair(i, rounded_pair<Out>(i, product, pending));
        }
      }
    }
    patch.store(out, job.out, 0);
  });
}

}  // namespace kernelc::cuda
