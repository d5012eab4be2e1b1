// The fallback of a product whose residues were skipped, where FP64 is fast: the native product, on its large
// tiles.
#pragma once

#include "backends/cuda/ops/ozaki/linear/fallback_native.cuh"

namespace kernelc::cuda {

__global__ void __launch_bounds__(LargeF64Tile::kThreads, 1) fallback_whole(const FallbackArguments job) {
  await_prior_grids();
  if (job.choice->skips()) multiply_f64_tiles<LargeF64Tile>(job.gemm);
}

}  // namespace kernelc::cuda
