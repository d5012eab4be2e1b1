// Multiplies FP8 values by their blocks' scales. `Recipe` is a Cut with the types Fp8, Scale, Real and Out.
#pragma once

#include "backends/cuda/device/patch.cuh"

namespace kernelc::cuda {

template <class Recipe>
KC_HD void load_scales(const DequantizeArguments& job, const Spot<Recipe::kRank>& spot,
                       typename Recipe::Scale (&scales)[Recipe::kRun]) {
  constexpr int kRank = Recipe::kRank;
  Place<kRank> block = spot.first;
#pragma unroll
  for (int axis = 0; axis < kRank; ++axis) {
    const uint64_t size = job.blocks[backends::kAxes - kRank + axis];
    if (size > 1) block.at[axis] = static_cast<int64_t>(block.at[axis] / size);
  }
  const auto* scale = block.template in<typename Recipe::Scale>(job.in.scales);
  const int64_t stride = job.in.scales.strides[kColumnAxis];
  const int64_t width = job.blocks[kColumnAxis];
  int left =
      stride == 0 ? spot.count : static_cast<int>((block.at[kRank - 1] + 1) * width - spot.first.at[kRank - 1]);
  scales[0] = spot.count > 0 ? *scale : typename Recipe::Scale{};
#pragma unroll
  for (int i = 1; i < Recipe::kRun; ++i) {
    scales[i] = scales[i - 1];
    if (--left == 0 && i < spot.count) {
      scale += stride;
      scales[i] = *scale;
      left = static_cast<int>(width);
    }
  }
}

template <class Recipe>
__global__ void __launch_bounds__(kBlockThreads) dequantize(const __grid_constant__ DequantizeArguments job) {
  constexpr int N = Recipe::kRun;
  using Real = typename Recipe::Real;
  using Out = typename Recipe::Out;
  for (int64_t item = blockIdx.x; item < job.patching.count; item += gridDim.x) {
    const Patch<Recipe> patch(job.patching, item);
    Run<typename Recipe::Fp8, N> data[Recipe::kLayers];
    typename Recipe::Scale scales[Recipe::kLayers][N];
#pragma unroll
    for (int layer = 0; layer < Recipe::kLayers; ++layer) {
      patch.load(data[layer], job.in.data, layer);
      load_scales<Recipe>(job, patch.spot(layer), scales[layer]);
    }
#pragma unroll
    for (int layer = 0; layer < Recipe::kLayers; ++layer) {
      patch.settle(data[layer], job.in.data);
      Run<Out, N> out;
#pragma unroll
      for (int i = 0; i < N; ++i) {
        const Real product = Real{widen(data[layer][i])} * Real{widen(scales[layer][i])};
        if constexpr (kSameType<Out, Real>) {
          out.set(i, product);
        } else {
          out.set(i, narrow<Out>(product));
        }
      }
      patch.store(out, job.out, layer);
    }
  }
}

}  // namespace kernelc::cuda
