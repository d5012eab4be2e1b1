// Where a thread is in the grid. The sparse kernels give out work to warps, or to parts of warps.
#pragma once

#include "backends/cuda/device/block.cuh"
#include "backends/cuda/ops/sparse/arguments.hpp"

namespace kernelc::cuda::sparse {

using numerics::greater;
using numerics::lesser;

// On a multiprocessor. Without such a bound, ptxas may spill a few registers to fit one block more.
inline constexpr int kLeastBlocks = 4;

KC_HD int64_t warp_in_grid() { return int64_t{blockIdx.x} * kWarps + warp_index(); }
KC_HD int64_t warps_in_grid() { return int64_t{gridDim.x} * kWarps; }
KC_HD int64_t thread_in_grid() { return int64_t{blockIdx.x} * kThreads + threadIdx.x; }
KC_HD int64_t threads_in_grid() { return int64_t{gridDim.x} * kThreads; }

}  // namespace kernelc::cuda::sparse
