// A convolution in f64, on the mma.sync loop: a block for each tile.
#pragma once

#include "backends/cuda/device/epilogue/fused_expr.cuh"
#include "backends/cuda/device/mainloop/mma_loop.cuh"
#include "backends/cuda/ops/convolution/linear/gather.cuh"
#include "backends/cuda/ops/convolution/pack_images.cuh"

namespace kernelc::cuda {

// The fused expression takes two neighbouring sums at a time, in a rolled loop.
template <class Expr>
struct F64ConvEpilogue {
  const ConvArguments& job;
  const MatmulPass& pass;

  template <class Fragment>
  KC_HD void operator()(int first_row, int first_column, const Fragment& fragment) const {
    double2 pairs[Fragment::kInRow];
#pragma unroll
    for (int i = 0; i < Fragment::kInRow; ++i)
      pairs[i] = {fragment.at(i % 2, i / 2 * 2), fragment.at(i % 2, i / 2 * 2 + 1)};
#pragma unroll 1
    for (int i = 0; i < Fragment::kInRow; ++i, shift_down(pairs)) {
      const int row = first_row + Fragment::row(i % 2);
      const int column = first_column + Fragment::column(i / 2 * 2);
      const Place<3> entry{{pass.tile.matrix, job.work.first_row + pass.tile.row + row, pass.tile.column + column}};
      double sums[] = {pairs[0].x, pairs[0].y};
      evaluate<Expr>(job.epilogue, job.place_of(entry), row < pass.rows ? pass.columns - column : 0, sums);
    }
  }
};

template <class Expr>
__global__ void __launch_bounds__(ConvF64Tile::kThreads, 1) conv_f64(const __grid_constant__ ConvArguments job) {
  using Shape = ConvF64Tile;
  using Filters = StridedLoader<Shape::kColumns, Shape::kThreads>;
  constexpr int kBytes = sizeof(double);
  await_prior_grids();
  const MatmulPass pass = MatmulPasses<Shape::kRows>(job.work)[blockIdx.x];
  const ByteMatrices& w = job.work.operands.b.values;
  const Matrices filters{reinterpret_cast<double*>(const_cast<uint8_t*>(w.data)), w.matrix_bytes / kBytes,
                         w.row_bytes / kBytes, 1};
  MmaLoop<PlainProduct<F64Operand, Shape>, Shape, MmaGatherLoader<Shape, kBytes>, Filters>(
      {job, pass}, {filters, pass.tile.matrix, pass.tile.column, job.work.extent.n, pass.size_k})
      .run((pass.size_k + Filters::kStepK - 1) / Filters::kStepK, pass.rows, pass.columns,
           [&] { return F64ConvEpilogue<Expr>{job, pass}; });
}

}  // namespace kernelc::cuda
