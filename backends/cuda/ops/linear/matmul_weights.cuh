// `matmul` of 16-bit activations and FP8 or FP4 weights on wgmma or tcgen05, in one persistent launch.
#pragma once

#include "backends/cuda/ops/linear/matmul_tma.cuh"
#include "backends/cuda/ops/linear/weights/tcgen05.cuh"
#include "backends/cuda/ops/linear/weights/wgmma.cuh"

namespace kernelc::cuda {

// The small tile is for thin products, whose epilogue takes little of the time.
template <class Loop, SubtileCopy Copy>
using WeightsStaging = TmaStaging<Loop, Loop::kRows == TmaShape::kRows ? Copy : SubtileCopy::kNone>;

template <class Loop, class Traits>
KC_HD void multiply_weights(const MatmulArguments& job) {
  using Epilogue = MatmulEpilogue<Traits, WeightsStaging<Loop, SubtileCopy::kByTma>>;
  Loop().run([&](const auto& visit) {
    const MatmulPasses<Loop::kRows> passes(job.work);
#pragma unroll 1
    for (uint32_t item = blockIdx.x; item < passes.count(); item += gridDim.x) {
      const MatmulPass pass = passes[item];
      visit(WeightsOperands::of(job), pass, [&] { return Epilogue(job, pass, Loop::Pipeline::free_memory()); });
    }
    await_bulk_stores();
  });
}

template <class Traits, int Rows>
__global__ void __launch_bounds__(kWgmmaThreads, 1)
    matmul_weights_wgmma(const __grid_constant__ MatmulArguments job) {
  multiply_weights<WeightsWgmmaLoop<WeightsTile<Traits, Rows>>, Traits>(job);
}

template <class Traits, int Rows>
__global__ void __launch_bounds__(kTcgen05Threads, 1)
    matmul_weights_tcgen05(const __grid_constant__ MatmulArguments job) {
  multiply_weights<WeightsTcgen05Loop<WeightsTile<Traits, Rows>>, Traits>(job);
}

}  // namespace kernelc::cuda
