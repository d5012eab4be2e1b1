// The native FP64 product.
#pragma once

#include "backends/cuda/device/mainloop/mma_loop.cuh"
#include "backends/cuda/ops/linear/gemm_arguments.hpp"

namespace kernelc::cuda {

// Writes those entries of a tile for which wanted(row, column) holds.
template <class Wanted>
struct ResultEpilogue {
  const Results& results;
  const Tile& tile;
  int rows;
  int columns;
  Wanted wanted;

  template <class Fragment>
  KC_HD void operator()(int first_row, int first_column, const Fragment& sums) const {
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const int row = first_row + Fragment::row(half);
#pragma unroll
      for (int i = 0; i < Fragment::kInRow; ++i) {
        const int column = first_column + Fragment::column(i);
        if (row < rows && column < columns && wanted(row, column)) {
          results.write(tile.matrix, tile.row + row, tile.column + column, sums.at(half, i));
        }
      }
    }
  }
};

template <class Shape, class Wanted>
KC_HD void multiply_f64_tile(const GemmArguments& gemm, const Tile& tile, const Wanted& wanted) {
  using LoaderA = StridedLoader<Shape::kRows, Shape::kThreads>;
  using LoaderB = StridedLoader<Shape::kColumns, Shape::kThreads>;
  const Extent& extent = gemm.results.extent;
  const int rows = places_inside(tile.row, Shape::kRows, extent.m);
  const int columns = places_inside(tile.column, Shape::kColumns, extent.n);
  MmaLoop<PlainProduct<F64Operand, Shape>, Shape, LoaderA, LoaderB>(
      {gemm.a, tile.matrix, tile.row, extent.m, gemm.size_k},
      {gemm.b, tile.matrix, tile.column, extent.n, gemm.size_k})
      .run(divide_up(gemm.size_k, LoaderA::kStepK), rows, columns,
           [&] { return ResultEpilogue<Wanted>{gemm.results, tile, rows, columns, wanted}; });
}

template <class Shape>
KC_HD void multiply_f64_tiles(const GemmArguments& gemm) {
  const Extent& extent = gemm.results.extent;
  for (int64_t item = blockIdx.x; item < extent.tiles(Shape::kRows, Shape::kColumns); item += gridDim.x) {
    const Tile tile = product_tile_at<Shape>(extent, item);
    // There is a block for each tile, so one outside the triangle just makes room for the next.
    if (!gemm.results.triangle.meets(tile.row, tile.column, Shape::kRows, Shape::kColumns)) continue;
    multiply_f64_tile<Shape>(gemm, tile, [&](int row, int column) {
      return gemm.results.triangle.contains(tile.row + row, tile.column + column);
    });
  }
}

template <class Shape>
__global__ void __launch_bounds__(Shape::kThreads, 1) native_gemm(const GemmArguments gemm) {
  await_prior_grids();
  multiply_f64_tiles<Shape>(gemm);
}

}  // namespace kernelc::cuda
