// The standard contract's fallback where FP64 is fast: rejected entries are computed again in FP64.
#pragma once

#include "backends/cuda/ops/linear/gemm.cuh"
#include "backends/cuda/ops/ozaki/linear/rejected.cuh"

namespace kernelc::cuda {

KC_HD void multiply_entry_in_warp(const GemmArguments& gemm, int64_t matrix, int64_t row, int64_t column) {
  double sum = 0;
#pragma unroll 4
  for (int64_t term = lane_index(); term < gemm.size_k; term += kWarpThreads) {
    sum = numerics::fused_multiply_add(*gemm.a.at(matrix, row, term), *gemm.b.at(matrix, column, term), sum);
  }
#pragma unroll
  for (int distance = kWarpThreads / 2; distance > 0; distance /= 2) {
    sum = __dadd_rn(sum, __shfl_xor_sync(kWholeWarp, sum, distance));
  }
  if (lane_index() == 0) gemm.results.write(matrix, row, column, sum);
}

__global__ void __launch_bounds__(SmallF64Tile::kThreads, 1) fallback_native(const FallbackArguments job) {
  await_prior_grids();
  for_rejected_parts(job, [&](const RejectedPart& part) {
    if (!part.is_whole) {
      part.for_own_rows([&](int64_t row, uint64_t columns) {
        for (; columns != 0; columns &= columns - 1) {
          multiply_entry_in_warp(job.gemm, part.tile.matrix, row,
                                 part.tile.column + numerics::trailing_zeros(columns));
        }
      });
    } else if (part.index == 0) {
      multiply_f64_tile<SmallF64Tile>(
          job.gemm, part.tile, [&](int row, int column) { return (part.columns_of(row) >> column & 1) != 0; });
    }
  });
}

}  // namespace kernelc::cuda
