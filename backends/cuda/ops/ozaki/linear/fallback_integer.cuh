// The standard contract's fallback where FP64 is weak: rejected entries are computed again on the integer units.
#pragma once

#include "backends/cuda/device/warp_dot.cuh"
#include "backends/cuda/ops/ozaki/linear/integer_tile.cuh"

namespace kernelc::cuda {

// In both functions, `p` is the part of a complex result.
template <int Parts>
KC_HD void redo_by_warps(const FallbackArguments& job, const RejectedPart& part, int p) {
  part.for_own_rows([&](int64_t row, uint64_t columns) {
#pragma unroll 1
    for (; columns != 0; columns &= columns - 1) {
      const int64_t column = part.tile.column + numerics::trailing_zeros(columns);
      const FallbackTerms<Parts> terms{job, part.tile.matrix, row, column, p};
      const double product = integer_dot_in_warp(terms.count(), terms);
      if (lane_index() == 0) terms.write(product);
    }
  });
}

template <int Parts>
KC_HD void redo_by_block(const FallbackArguments& job, const RejectedPart& part, int p) {
  const auto terms_at = [&](int row, int column) {
    return FallbackTerms<Parts>{job, part.tile.matrix, part.tile.row + row, part.tile.column + column, p};
  };
  IntegerTile tile(part);
  for_each_limb_stage<Parts>(job, part, p, [&](const StagedLimbs& a, const StagedLimbs& b) { tile.add(a, b); });
  tile.for_each_sum([&](int row, int column, const numerics::RunningSum& sum) {
    double product = sum.rounded();
#pragma unroll 1
    for (uint32_t lanes = __ballot_sync(kWholeWarp, sum.met_infinity()); lanes != 0; lanes &= lanes - 1) {
      const int lane = __ffs(static_cast<int>(lanes)) - 1;
      const auto terms = terms_at(__shfl_sync(kWholeWarp, row, lane), __shfl_sync(kWholeWarp, column, lane));
      const double special = special_dot_in_warp(terms.count(), terms);
      if (lane == lane_index()) product = special;
    }
    if (!sum.is_idle()) terms_at(row, column).write(product);
  });
}

template <int Parts>
__global__ void __launch_bounds__(kBlockThreads, 1)
    fallback_integer(const __grid_constant__ FallbackArguments job) {
  // A lone entry is bound by its loads, one or two cycles a term, and staging a tile takes about 64.
  constexpr uint32_t kMostByWarps = 64;
  await_prior_grids();
  for_rejected_parts(job, [&](const RejectedPart& part) {
#pragma unroll 1
    for (int p = 0; p < Parts; ++p) {
      if (part.rejected.count <= kMostByWarps) {
        redo_by_warps<Parts>(job, part, p);
      } else if (part.index == 0) {
        redo_by_block<Parts>(job, part, p);
      }
    }
  });
}

}  // namespace kernelc::cuda
