// A convolution of 16-bit elements on the mma.sync loop: a block for each tile and part of k.
#pragma once

#include "backends/cuda/ops/convolution/linear/gather.cuh"
#include "backends/cuda/ops/convolution/pack_images.cuh"
#include "backends/cuda/ops/linear/matmul_mma.cuh"

namespace kernelc::cuda {

template <class Traits, int Columns>
__global__ void __launch_bounds__(kBlockThreads, Columns == 64 ? 2 : 1)
    conv_mma(const __grid_constant__ ConvArguments job) {
  using Shape = ConvMmaTile<Columns>;
  using Product = PlainProduct<FloatOperand<Traits::A::kType>, Shape>;
  constexpr int kStepK = kStepBytes / 2;
  static_assert(Shape::kThreads == kBlockThreads);
  await_prior_grids();
  const MatmulPass pass = MatmulPasses<Shape::kRows>(job.work)[blockIdx.x];
  MmaLoop<Product, Shape, MmaGatherLoader<Shape, 2>, LineLoader<Columns, 2>>(
      {job, pass}, {job.work.operands.b.values, false, pass, pass.tile.column, pass.columns})
      .run((pass.size_k + kStepK - 1) / kStepK, pass.rows, pass.columns,
           [&] { return MatmulEpilogue<Traits, MmaStaging<Shape::kRows>>(job, pass, dynamic_shared_address()); });
}

}  // namespace kernelc::cuda
