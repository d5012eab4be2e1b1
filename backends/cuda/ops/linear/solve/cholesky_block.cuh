// Cholesky's factorisation. A block takes a matrix, a strip of columns at a time.
#pragma once

#include "backends/cuda/ops/linear/solve/strips.cuh"

namespace kernelc::cuda {

// Factors the strip at the left of the square `a`, and subtracts its terms from the rest. In thread 0, it gives the
// first pivot that fails, counted from 1, or else 0.
template <class Entry, class Strip>
KC_HD int factor_cholesky_strip(const LeafMatrix<Entry>& a, const Strip& strip, int n, int width) {
  int failed = 0;
#pragma unroll 1
  for (int j = 0; j < width; ++j) {
    Entry root{};
#pragma unroll 1
    for (int i = j + threadIdx.x; i < n; i += kBlockThreads) {
      const numerics::CholeskyPivot pivot(strip.get(j, j).part[0]);
      if (pivot.fails && failed == 0) failed = j + 1;
      root.part[0] = pivot.root;
      if (i > j) strip.set(i, j, LeafDivisor<Entry>(root).divide(strip.get(i, j)));
    }
    __syncthreads();
    if (threadIdx.x == 0) strip.set(j, j, root);
#pragma unroll 1
    for (int i = j + 1 + threadIdx.x; i < n; i += kBlockThreads) {
      subtract_from_strip_row(strip, i, j + 1, numerics::lesser(width, i + 1), strip.get(i, j),
                              [&](int column) { return strip.get(column, j).conjugate(); });
    }
    __syncthreads();
  }

  using Product = StripProduct<Entry>;
  constexpr int kWarps = kBlockThreads / kWarpThreads;
  const int rest = n - width;
  // Each row of tiles starts with the warp after the last row's last.
  int turn = warp_index();
#pragma unroll 1
  for (int row = 0; row < rest; row += Product::kRows) {
    const int tiles = (numerics::lesser(row + Product::kRows, rest) - 1) / Product::kColumns + 1;
#pragma unroll 1
    for (; turn < tiles; turn += kWarps) {
      Product::subtract(
          a.from(width, width), row, turn * Product::kColumns, rest, rest, /*lower=*/true, width,
          [&](int i, int k) { return strip.get(width + i, k); },
          [&](int k, int j) { return strip.get(width + j, k).conjugate(); });
    }
    turn -= tiles;
  }
  return failed;
}

template <class Entry>
__global__ void __launch_bounds__(kBlockThreads, 1)
    cholesky_block(const __grid_constant__ CholeskyBlockArguments job) {
  await_prior_grids();
  const int n = job.extent.n;
  for (int64_t matrix = blockIdx.x; matrix < job.extent.batch; matrix += gridDim.x) {
    int failed = 0;
#pragma unroll 1
    for (int first = 0; first < n; first += kStripColumns<Entry>) {
      const auto a = LeafMatrix<Entry>(job.a, matrix).from(first, first);
      const int rows = n - first;
      const int width = numerics::lesser(rows, kStripColumns<Entry>);
      int found = 0;
      if (rows <= kBlockThreads) {
        const SharedStrip<Entry> strip;
        const auto is_lower = [&](int i, int j) { return j <= i; };
        copy_strip<Entry>(a, strip, rows, is_lower);
        __syncthreads();
        found = factor_cholesky_strip(a, strip, rows, width);
        copy_strip<Entry>(strip, a, rows, is_lower);
      } else {
        found = factor_cholesky_strip(a, a, rows, width);
      }
      if (failed == 0 && found != 0) failed = first + found;
#pragma unroll 1
      for (int i = threadIdx.x / kWarpThreads; job.zero_upper && i < width; i += kBlockThreads / kWarpThreads) {
#pragma unroll 1
        for (int j = i + 1 + lane_index(); j < rows; j += kWarpThreads) a.at(i, j) = {};
      }
      __syncthreads();
    }
    if (threadIdx.x == 0) report_leaf_status(job.status, matrix, failed);
  }
}

}  // namespace kernelc::cuda
