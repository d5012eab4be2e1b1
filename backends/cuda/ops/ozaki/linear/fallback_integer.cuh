// The standard contract's fallback where FP64 is weak: rejected entries are computed again on the integer units.
#pragma once

#include "backends/cuda/device/warp_dot.cuh"
#include "backends/cuda/ops/ozaki/linear/fallback_terms.cuh"
#include "backends/cuda/ops/ozaki/linear/integer_tile.cuh"

namespace kernelc::cuda {

// `p` is the part of a complex result.
template <int Parts>
KC_HD void multiply_tile_in_integers(const FallbackArguments& job, const RejectedPart& part, int p) {
  IntegerTile<Parts> tile(job.gemm, part);
  tile.multiply(p, job.conjugation);
  tile.for_each_entry([&](int64_t row, int64_t column, const numerics::RunningSum& sum, bool wanted) {
    double product = sum.rounded();
#pragma unroll 1
    for (uint32_t lanes = __ballot_sync(kWholeWarp, sum.met_infinity()); lanes != 0; lanes &= lanes - 1) {
      const int lane = __ffs(static_cast<int>(lanes)) - 1;
      const FallbackTerms<Parts> terms{job, part.tile.matrix, __shfl_sync(kWholeWarp, row, lane),
                                       __shfl_sync(kWholeWarp, column, lane), p};
      const double special = special_dot_in_warp(terms.count(), terms);
      if (lane == lane_index()) product = special;
    }
    if (wanted) job.gemm.results.write(part.tile.matrix, row, column, product, p);
  });
}

template <int Parts>
__global__ void __launch_bounds__(kBlockThreads, 1)
    fallback_integer(const __grid_constant__ FallbackArguments job) {
  await_prior_grids();
  for_rejected_parts(job, [&](const RejectedPart& part) {
#pragma unroll 1
    for (int p = 0; p < Parts; ++p) {
      if (!part.is_whole) {
        part.for_own_rows([&](int64_t row, uint64_t columns) {
#pragma unroll 1
          for (; columns != 0; columns &= columns - 1) {
            const FallbackTerms<Parts> terms{job, part.tile.matrix, row,
                                             part.tile.column + numerics::trailing_zeros(columns), p};
            const double product = integer_dot_in_warp(terms.count(), terms);
            if (lane_index() == 0) terms.write(product);
          }
        });
      } else if (part.index == 0) {
        multiply_tile_in_integers<Parts>(job, part, p);
      }
    }
  });
}

}  // namespace kernelc::cuda
