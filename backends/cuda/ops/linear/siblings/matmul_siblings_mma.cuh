// `matmul_siblings` on the mma.sync loop: a block for each pass.
#pragma once

#include "backends/cuda/ops/linear/matmul_mma.cuh"
#include "backends/cuda/ops/linear/siblings/sibling_pass.cuh"

namespace kernelc::cuda {

template <class Traits, int Rows, int Columns, int WarpRows, int WarpColumns, int Stages>
__global__ void __launch_bounds__(kBlockThreads, Rows < 128 ? 2 : 1)
    matmul_siblings_mma(const __grid_constant__ SiblingArguments all) {
  using Shape = TileShape<Rows, Columns, WarpRows, WarpColumns, Stages, Traits::A::kBytes / Traits::B::kBytes>;
  await_prior_grids();
  const SiblingPass pass = SiblingPass::at<Rows>(all, blockIdx.x);
  const GemmOperands& operands = pass.job.work.operands;
  multiply_on_mma<Traits, Shape>(operands.a, operands.b, pass,
                                 [&] { return SiblingEpilogue<Traits>(pass, dynamic_shared_address()); });
}

}  // namespace kernelc::cuda
