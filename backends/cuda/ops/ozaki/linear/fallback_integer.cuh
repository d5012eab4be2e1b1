// The standard contract's fallback where FP64 is weak: rejected entries are computed again on the integer units.
#pragma once

#include "backends/cuda/device/warp_dot.cuh"
#include "backends/cuda/ops/ozaki/linear/integer_tile.cuh"

namespace kernelc::cuda {

// The operands of each term of one entry.
struct FallbackTerms {
  const GemmArguments& gemm;
  int64_t matrix;
  int64_t row;
  int64_t column;

  KC_HD int64_t count() const { return gemm.size_k; }
  KC_HD double2 operator()(int64_t term) const {
    return {load_global(gemm.a.at(matrix, row, term)), load_global(gemm.b.at(matrix, column, term))};
  }
};

KC_HD void multiply_tile_in_integers(const GemmArguments& gemm, const RejectedPart& part) {
  IntegerTile tile(gemm, part);
  tile.multiply();
  tile.for_each_entry([&](int64_t row, int64_t column, const numerics::RunningSum& sum, bool wanted) {
    double product = sum.rounded();
#pragma unroll 1
    for (uint32_t lanes = __ballot_sync(kWholeWarp, sum.met_infinity()); lanes != 0; lanes &= lanes - 1) {
      const int lane = __ffs(static_cast<int>(lanes)) - 1;
      const FallbackTerms terms{gemm, part.tile.matrix, __shfl_sync(kWholeWarp, row, lane),
                                __shfl_sync(kWholeWarp, column, lane)};
      const double special = special_dot_in_warp(terms.count(), terms);
      if (lane == lane_index()) product = special;
    }
    if (wanted) gemm.results.write(part.tile.matrix, row, column, product);
  });
}

__global__ void __launch_bounds__(kBlockThreads, 1)
    fallback_integer(const __grid_constant__ FallbackArguments job) {
  await_prior_grids();
  for_rejected_parts(job, [&](const RejectedPart& part) {
    if (!part.is_whole) {
      part.for_own_rows([&](int64_t row, uint64_t columns) {
#pragma unroll 1
        for (; columns != 0; columns &= columns - 1) {
          const FallbackTerms terms{job.gemm, part.tile.matrix, row,
                                    part.tile.column + numerics::trailing_zeros(columns)};
          const double product = integer_dot_in_warp(terms.count(), terms);
          if (lane_index() == 0) job.gemm.results.write(terms.matrix, row, terms.column, product);
        }
      });
    } else if (part.index == 0) {
      multiply_tile_in_integers(job.gemm, part);
    }
  });
}

}  // namespace kernelc::cuda
