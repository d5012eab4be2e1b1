// Evaluates a formula over its range.
#pragma once

#include "backends/cuda/device/patch.cuh"

namespace kernelc::cuda {

template <class Recipe>
__global__ void __launch_bounds__(kBlockThreads) elementwise(const __grid_constant__ ElementwiseArguments job) {
  for (int64_t item = blockIdx.x; item < job.patching.count; item += gridDim.x) {
    const Patch<Recipe> patch(job.patching, item);
    patch.template evaluate<typename Recipe::Formula>(job.formula, 0, true, [](int, const auto&) {});
  }
}

}  // namespace kernelc::cuda
