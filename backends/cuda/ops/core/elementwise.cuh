// Evaluates a fused expression over its range.
#pragma once

#include "backends/cuda/device/patch.cuh"
#include "backends/cuda/device/ptx/dependent_launch.cuh"

namespace kernelc::cuda {

template <class Traits>
__global__ void __launch_bounds__(kBlockThreads) elementwise(const __grid_constant__ ElementwiseArguments job) {
  await_prior_grids();
  for (int64_t item = blockIdx.x; item < job.patching.count; item += gridDim.x) {
    const Patch<Traits> patch(job.patching, item);
    patch.template evaluate<typename Traits::FusedExpr>(job.expr, 0, true, [](int, const auto&) {});
  }
}

}  // namespace kernelc::cuda
