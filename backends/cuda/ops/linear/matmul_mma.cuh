// `matmul` on the mma.sync loop: a block for each tile and part of k. With a loop over several, the compiler
// would keep what they share in registers, and spill.
#pragma once

#include "backends/cuda/ops/linear/matmul_epilogue.cuh"
#include "backends/cuda/ops/linear/mma_loaders.cuh"
#include "backends/cuda/ops/linear/mma_products.cuh"
#include "backends/cuda/ops/linear/pack.cuh"
#include "backends/cuda/ops/linear/weights/mma_fp4.cuh"

namespace kernelc::cuda {

// The small tiles are for thin products, whose epilogue takes little of the time.
template <int Rows>
using MmaStaging = Staging < Rows<128 ? SubtileCopy::kNone : SubtileCopy::kByThreads>;

template <class Form, class Shape, class MakeEpilogue>
KC_HD void multiply_on_mma(const GemmOperand& a, const GemmOperand& b, const MatmulPass& pass,
                           const MakeEpilogue& make_epilogue) {
  using LoaderA = OperandLoader<Form, Shape, true>;
  using LoaderB = typename Either<Form::B::kFp4, Fp4Loader<Form, Shape>, OperandLoader<Form, Shape, false>>::Type;
  const auto run = [&]<class Product>(const Product& product) {
    constexpr int kStepK = kStepBytes / Form::B::kBytes;
    MmaLoop<Product, Shape, LoaderA, LoaderB>({a, pass}, {b, pass}, product)
        .run((pass.size_k + kStepK - 1) / kStepK, pass.rows, pass.columns, make_epilogue);
  };
  if constexpr (Form::kTransposes) {
    run(OrientedProduct<Form::A::kType, Shape>(a.transposed, b.transposed));
  } else if constexpr (Form::B::kFp4) {
    run(Fp4Product<Form, Shape>());
  } else {
    run(Fp8Product<Form, Shape>());
  }
}

template <class Traits, int Rows, int Columns, int WarpRows, int WarpColumns, int Stages>
__global__ void __launch_bounds__(kBlockThreads, Rows < 128 ? 2 : 1)
    matmul_mma(const __grid_constant__ MatmulArguments job) {
  using Shape = TileShape<Rows, Columns, WarpRows, WarpColumns, Stages, Traits::A::kBytes / Traits::B::kBytes>;
  await_prior_grids();
  static_assert(Shape::kThreads == kBlockThreads);
  const MatmulPass pass = MatmulPasses<Rows>(job.work)[blockIdx.x];
  // The epilogue goes through the stages, which are free by then.
  multiply_on_mma<Traits, Shape>(job.work.operands.a, job.work.operands.b, pass, [&] {
    return MatmulEpilogue<Traits, MmaStaging<Rows>>(job, pass, dynamic_shared_address());
  });
}

}  // namespace kernelc::cuda
