// A grouped product of 16-bit activations and FP8 or FP4 weights on wgmma or tcgen05, in one persistent launch. A
// box may reach past its group, and the sums of those rows are dropped.
#pragma once

#include "backends/cuda/ops/experts/linear/grouped_epilogue.cuh"
#include "backends/cuda/ops/linear/matmul_weights.cuh"

namespace kernelc::cuda {

template <class Loop, class Traits>
KC_HD void multiply_grouped_weights(const GroupedArguments& job) {
  using Epilogue =
      GroupedEpilogue<Traits, Loop::kRows, TmaShape::kRows, WeightsStaging<Loop, SubtileCopy::kWholeByTma>>;
  const MatmulArguments& product = job.product;
  Loop().run([&](const auto& visit) {
    for_each_grouped_pass<Traits>(job, [&](const GroupedPass& pass) {
      const WeightsOperands operands{product.maps.a, pass.is_gate ? job.gate_map : product.maps.b,
                                     product.work.operands.a, pass.weights(job)};
      visit(operands, pass, [&] { return Epilogue(job, pass, Loop::Pipeline::free_memory()); });
    });
    await_bulk_stores();
  });
}

template <class Traits, int Rows>
__global__ void __launch_bounds__(kWgmmaThreads, 1)
    grouped_weights_wgmma(const __grid_constant__ GroupedArguments job) {
  multiply_grouped_weights<WeightsWgmmaLoop<WeightsTile<Traits, Rows>>, Traits>(job);
}

template <class Traits, int Rows>
__global__ void __launch_bounds__(kTcgen05Threads, 1)
    grouped_weights_tcgen05(const __grid_constant__ GroupedArguments job) {
  multiply_grouped_weights<WeightsTcgen05Loop<WeightsTile<Traits, Rows>>, Traits>(job);
}

}  // namespace kernelc::cuda
