// A grouped product on the mma.sync loop, in one persistent launch.
#pragma once

#include "backends/cuda/ops/experts/linear/grouped_epilogue.cuh"
#include "backends/cuda/ops/linear/matmul_mma.cuh"

namespace kernelc::cuda {

template <class Traits, int Rows, int Columns, int WarpRows, int WarpColumns, int Stages>
__global__ void __launch_bounds__(kBlockThreads, 1) grouped_mma(const __grid_constant__ GroupedArguments job) {
  using Shape = TileShape<Rows, Columns, WarpRows, WarpColumns, Stages, Traits::A::kBytes / Traits::B::kBytes>;
  await_prior_grids();
  for_each_grouped_pass<Traits>(job, [&](const GroupedPass& pass) {
    multiply_on_mma<Traits, Shape>(job.product.work.operands.a, pass.weights(job), pass, [&] {
      return GroupedEpilogue<Traits, Rows, Columns, MmaStaging<Rows>>(job, pass, dynamic_shared_address());
    });
    // The epilogue goes through the stages.
    __syncthreads();
  });
}

}  // namespace kernelc::cuda
