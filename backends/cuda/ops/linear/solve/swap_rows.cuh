// Swaps rows. A warp takes a few columns through all the swaps, 32 at a time.
#pragma once

#include "backends/cuda/ops/linear/solve/leaves.cuh"

namespace kernelc::cuda {

// The whole warp must call it.
template <class Entry>
KC_HD void move_swapped_rows(const LeafMatrix<Entry>& x, int columns, const ComposedSwaps& swaps) {
  constexpr int kColumns = SwapRowsArguments::kWarpColumns;
  const bool goes_down = x.rows_are_closer();
  Entry held[2][kColumns] = {};
  const auto for_moves = [&](const int (&rows)[2], const auto& visit) {
#pragma unroll
    for (int each = 0; each < 2 * kColumns; ++each) {
      const int side = each / kColumns;
      const int turn = each % kColumns;
      const int lane = goes_down ? lane_index() : turn * (kWarpThreads / kColumns) + lane_index() / kColumns;
      const int j = goes_down ? turn : lane_index() % kColumns;
      const int i = __shfl_sync(kWholeWarp, swaps.rows[side] == swaps.sources[side] ? -1 : rows[side], lane);
      if (i >= 0 && j < columns) visit(x.at(i, j), held[side][turn]);
    }
  };
  for_moves(swaps.sources, [](const Entry& source, Entry& kept) { kept = source; });
  __syncwarp();
  for_moves(swaps.rows, [](Entry& target, const Entry& kept) { target = kept; });
  __syncwarp();
}

template <class Entry>
__global__ void __launch_bounds__(kBlockThreads, 1) swap_rows(const __grid_constant__ SwapRowsArguments job) {
  constexpr int kWarps = kBlockThreads / kWarpThreads;
  constexpr int kColumns = SwapRowsArguments::kWarpColumns;
  await_prior_grids();
  const int64_t shares = job.shares();
  for (int64_t item = int64_t{blockIdx.x} * kWarps + warp_index(); item < job.extent.batch * shares;
       item += int64_t{gridDim.x} * kWarps) {
    const int64_t matrix = item / shares;
    const int64_t column = item % shares * kColumns;
    const LeafMatrix<int32_t> pivots(job.pivots, matrix);
#pragma unroll 1
    for (int left = job.swaps; left > 0; left -= kWarpThreads) {
      int row = -1;
      int pivot = -1;
      if (lane_index() < left) {
        const int i = job.backward ? left - 1 - lane_index() : job.swaps - left + lane_index();
        row = job.first + i;
        pivot = pivots.get(i, 0);
        if (pivot < 0 || pivot >= job.extent.m) {
          if (column == 0 && job.bad_index != nullptr)
            atomicMax(job.bad_index, ~static_cast<uint64_t>(matrix * job.swaps + i));
          pivot = row;
        }
      }
      if (__all_sync(kWholeWarp, row == pivot) != 0) continue;
      move_swapped_rows(LeafMatrix<Entry>(job.x, matrix).from(0, column),
                        numerics::lesser<int64_t>(job.extent.n - column, kColumns),
                        ComposedSwaps(row, pivot, kWarpThreads));
    }
  }
}

}  // namespace kernelc::cuda
