// `matmul` on the loops that TMA feeds, in one persistent launch.
#pragma once

#include "backends/cuda/device/mainloop/tcgen05_loop.cuh"
#include "backends/cuda/device/mainloop/wgmma_loop.cuh"
#include "backends/cuda/ops/linear/matmul_epilogue.cuh"
#include "backends/cuda/ops/linear/pack.cuh"

namespace kernelc::cuda {

// A pass without terms still takes a step. If k is 0, the operands are packed zeros.
template <class Form>
KC_HD TmaPass tma_pass_of(const MatmulPass& pass) {
  constexpr int kStepK = TmaShape::kStepBytes / Form::A::kBytes;
  return TmaPass::of(pass.tile, pass.tile.matrix, pass.rows, pass.columns, pass.first_term / kStepK,
                     (pass.size_k - 1) / kStepK + 1);
}

// The epilogue has what the stages leave.
template <class Loop, SubtileCopy Copy = SubtileCopy::kByTma>
using TmaStaging = Staging<Copy, numerics::lesser(Loop::Pipeline::kFreeBytes / (8 * 1024), 4) * 1024>;

template <class Loop, class Traits>
KC_HD void multiply_through_tma(const MatmulArguments& job) {
  Loop().run(job.maps, job.work.operands, [&](const auto& visit) {
    const MatmulPasses<TmaShape::kRows> passes(job.work);
#pragma unroll 1
    for (uint32_t item = blockIdx.x; item < passes.count(); item += gridDim.x) {
      const MatmulPass pass = passes[item];
      visit(tma_pass_of<Traits>(pass),
            [&] { return MatmulEpilogue<Traits, TmaStaging<Loop>>(job, pass, Loop::Pipeline::free_memory()); });
    }
    await_bulk_stores();
  });
}

template <class Traits, int Columns>
__global__ void __launch_bounds__(kWgmmaThreads, 1) matmul_wgmma(const __grid_constant__ MatmulArguments job) {
  multiply_through_tma<WgmmaLoop<Traits, Columns>, Traits>(job);
}

template <class Traits, int Columns, int Blocks>
__global__ void __launch_bounds__(kTcgen05Threads, 1) matmul_tcgen05(const __grid_constant__ MatmulArguments job) {
  multiply_through_tma<Tcgen05Loop<Traits, Columns, Blocks>, Traits>(job);
}

}  // namespace kernelc::cuda
