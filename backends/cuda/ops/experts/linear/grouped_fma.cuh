// A grouped product in true f32, in one persistent launch.
#pragma once

#include "backends/cuda/ops/experts/linear/grouped_epilogue.cuh"
#include "backends/cuda/ops/linear/matmul_fma.cuh"

namespace kernelc::cuda {

template <class Traits, int Rows>
__global__ void __launch_bounds__(kBlockThreads, 1) grouped_fma(const __grid_constant__ GroupedArguments job) {
  await_prior_grids();
  for_each_grouped_pass<Traits>(job, [&](const GroupedPass& pass) {
    FmaLoop<Traits, Rows>(job.product.work.operands.a, pass.weights(job), pass).run(pass, [&] {
      return GroupedEpilogue<Traits, Rows, FmaShape::kColumns>(job, pass, 0);
    });
  });
}

}  // namespace kernelc::cuda
