// The standard contract's fallback where FP64 is fast: rejected entries are computed again in FP64.
#pragma once

#include "backends/cuda/ops/linear/gemm.cuh"
#include "backends/cuda/ops/ozaki/linear/fallback_terms.cuh"
#include "backends/cuda/ops/ozaki/linear/rejected.cuh"

namespace kernelc::cuda {

template <int Parts>
KC_HD void multiply_entry_in_warp(const FallbackTerms<Parts>& terms) {
  double sum = 0;
#pragma unroll 4
  for (int64_t term = lane_index(); term < terms.count(); term += kWarpThreads) {
    const double2 pair = terms(term);
    sum = numerics::fused_multiply_add(pair.x, pair.y, sum);
  }
#pragma unroll
  for (int distance = kWarpThreads / 2; distance > 0; distance /= 2) {
    sum = __dadd_rn(sum, __shfl_xor_sync(kWholeWarp, sum, distance));
  }
  if (lane_index() == 0) terms.write(sum);
}

template <int Parts>
__global__ void __launch_bounds__(SmallF64Tile::kThreads, 1) fallback_native(const FallbackArguments job) {
  await_prior_grids();
  for_rejected_parts(job, [&](const RejectedPart& part) {
    if (job.choice != nullptr && job.choice->skips()) return;
    if (!part.is_whole) {
      part.for_own_rows([&](int64_t row, uint64_t columns) {
        for (; columns != 0; columns &= columns - 1) {
          const int64_t column = part.tile.column + numerics::trailing_zeros(columns);
#pragma unroll 1
          for (int p = 0; p < Parts; ++p) multiply_entry_in_warp<Parts>({job, part.tile.matrix, row, column, p});
        }
      });
    } else if (part.index == 0) {
      const auto wanted = [&](int row, int column) { return (part.columns_of(row) >> column & 1) != 0; };
      if constexpr (Parts == 1) {
        multiply_f64_tile<SmallF64Tile>(job.gemm, part.tile, wanted);
      } else {
        multiply_complex_tile(job.gemm, job.conjugation, part.tile, wanted);
      }
    }
  });
}

}  // namespace kernelc::cuda
