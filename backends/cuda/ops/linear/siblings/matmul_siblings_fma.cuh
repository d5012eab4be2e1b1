// `matmul_siblings` on the FMA units: a block for each pass.
#pragma once

#include "backends/cuda/ops/linear/matmul_fma.cuh"
#include "backends/cuda/ops/linear/siblings/sibling_pass.cuh"

namespace kernelc::cuda {

template <class Traits, int Rows>
__global__ void __launch_bounds__(kBlockThreads, Rows < 128 ? 2 : 1)
    matmul_siblings_fma(const __grid_constant__ SiblingArguments all) {
  await_prior_grids();
  const SiblingPass pass = SiblingPass::at<Rows>(all, blockIdx.x);
  const GemmOperands& operands = pass.job.work.operands;
  FmaLoop<Traits, Rows>(operands.a, operands.b, pass).run(pass, [&] { return SiblingEpilogue<Traits>(pass, 0); });
}

}  // namespace kernelc::cuda
