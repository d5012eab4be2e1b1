// The native complex product: by tiles, or for a few vectors in one pass over the larger operand.
#pragma once

#include "backends/cuda/ops/linear/complex/complex_tile.cuh"

namespace kernelc::cuda {

__global__ void __launch_bounds__(SmallF64Tile::kThreads, 2) complex_gemm(const ComplexGemmArguments job) {
  await_prior_grids();
  const Results& results = job.gemm.results;
  constexpr int kSide = SmallF64Tile::kRows;
  for (int64_t item = blockIdx.x; item < results.extent.tiles(kSide, kSide); item += gridDim.x) {
    const Tile tile = product_tile_at<SmallF64Tile>(results.extent, item);
    if (!results.triangle.meets(tile.row, tile.column, kSide, kSide)) continue;
    multiply_complex_tile(job.gemm, job.conjugation, tile, [&](int row, int column) {
      return results.triangle.contains(tile.row + row, tile.column + column);
    });
  }
}

struct ComplexSum {
  double real = 0;
  double imaginary = 0;

  // Every lane gets the total.
  KC_HD void add_lanes() {
#pragma unroll
    for (int distance = kWarpThreads / 2; distance > 0; distance /= 2) {
      real = __dadd_rn(real, __shfl_xor_sync(kWholeWarp, real, distance));
      imaginary = __dadd_rn(imaginary, __shfl_xor_sync(kWholeWarp, imaginary, distance));
    }
  }

  KC_HD void write(const Results& results, int64_t matrix, int64_t row, int64_t column) const {
    if (results.triangle.contains(row, column)) write_complex(results, matrix, row, column, real, imaginary);
  }
};

// Calls visit(item) in a whole warp, for each of the items.
template <class Visit>
KC_HD void for_each_item_of_warp(int64_t items, const Visit& visit) {
  constexpr int kWarps = kBlockThreads / kWarpThreads;
  for (int64_t item = int64_t{blockIdx.x} * kWarps + warp_index(); item < items;
       item += int64_t{gridDim.x} * kWarps)
    visit(item);
}

template <int Vectors>
KC_HD void multiply_thin_run(const ThinComplexArguments& job, int64_t matrix, int64_t row, int64_t run) {
  const GemmArguments& gemm = job.gemm;
  const Extent& extent = gemm.results.extent;
  const bool is_along_k = job.warp_rows == 1;
  const int step = is_along_k ? kWarpThreads : 1;
  const int64_t first = run * job.run_k + (is_along_k ? lane_index() : 0);
  const int64_t end = row < extent.m ? numerics::lesser((run + 1) * job.run_k, gemm.size_k) : 0;
  const double* a = gemm.a.at(matrix, row, first);
  const double* b = gemm.b.at(matrix, 0, first);
  ComplexSum sums[Vectors];
#pragma unroll 4
  for (int64_t term = first; term < end;
       term += step, a += step * gemm.a.column_stride, b += step * gemm.b.column_stride) {
    const double a_real = a[0];
    const double a_imaginary = with_sign_flipped(a[1], job.conjugation.a);
#pragma unroll
    for (int vector = 0; vector < Vectors; ++vector) {
      if (vector > 0 && vector >= extent.n) continue;
      const double b_real = b[vector * gemm.b.row_stride];
      const double b_imaginary = with_sign_flipped(b[vector * gemm.b.row_stride + 1], job.conjugation.b);
      ComplexSum& sum = sums[vector];
      sum.real = numerics::fused_multiply_add(-a_imaginary, b_imaginary,
                                              numerics::fused_multiply_add(a_real, b_real, sum.real));
      sum.imaginary = numerics::fused_multiply_add(
          a_imaginary, b_real, numerics::fused_multiply_add(a_real, b_imaginary, sum.imaginary));
    }
  }
#pragma unroll
  for (int vector = 0; vector < Vectors; ++vector) {
    if (vector >= extent.n) continue;
    if (is_along_k) sums[vector].add_lanes();
    if (is_along_k ? lane_index() != 0 : row >= extent.m) continue;
    if (job.runs == 1) {
      sums[vector].write(gemm.results, matrix, row, vector);
    } else {
      double* partial = job.partials + 2 * (((matrix * extent.m + row) * extent.n + vector) * job.runs + run);
      partial[0] = sums[vector].real;
      partial[1] = sums[vector].imaginary;
    }
  }
}

__global__ void __launch_bounds__(kBlockThreads, 2) thin_complex_gemm(const ThinComplexArguments job) {
  await_prior_grids();
  const int64_t groups = divide_up(job.gemm.results.extent.m, job.warp_rows);
  for_each_item_of_warp(job.warps_in_run() * job.runs, [&](int64_t item) {
    const int64_t group = item % job.warps_in_run();
    const int64_t row = group % groups * job.warp_rows + (job.warp_rows == 1 ? 0 : lane_index());
    if (job.gemm.results.extent.n == 1) {
      multiply_thin_run<1>(job, group / groups, row, item / job.warps_in_run());
    } else {
      multiply_thin_run<ThinComplexArguments::kMostVectors>(job, group / groups, row, item / job.warps_in_run());
    }
  });
}

// A warp adds up the runs of one entry.
__global__ void __launch_bounds__(kBlockThreads) add_complex_runs(const ThinComplexArguments job) {
  await_prior_grids();
  const Extent& extent = job.gemm.results.extent;
  for_each_item_of_warp(extent.batch * extent.m * extent.n, [&](int64_t entry) {
    ComplexSum sum;
    for (int run = lane_index(); run < job.runs; run += kWarpThreads) {
      const double* partial = job.partials + 2 * (entry * job.runs + run);
      sum = {__dadd_rn(sum.real, partial[0]), __dadd_rn(sum.imaginary, partial[1])};
    }
    sum.add_lanes();
    const int64_t line = entry / extent.n;
    if (lane_index() == 0) sum.write(job.gemm.results, line / extent.m, line % extent.m, entry % extent.n);
  });
}

}  // namespace kernelc::cuda
