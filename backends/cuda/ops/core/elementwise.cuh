// Evaluates a fused expression over its range.
#pragma once

#include "backends/cuda/device/aligned_patch.cuh"
#include "backends/cuda/device/ptx/dependent_launch.cuh"

namespace kernelc::cuda {

template <class Traits>
__global__ void __launch_bounds__(kBlockThreads) elementwise(const __grid_constant__ ElementwiseArguments job) {
  await_prior_grids();
  for_each_patch<Traits>(job.patching, [&](const auto& patch) {
    float unused[Traits::kLayers][Traits::kRun] = {};
    patch.template evaluate<typename Traits::FusedExpr>(job.expr, 0, true, unused);
  });
}

}  // namespace kernelc::cuda
