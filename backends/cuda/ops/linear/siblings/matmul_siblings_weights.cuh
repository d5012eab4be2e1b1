// `matmul_siblings` of 16-bit activations and FP8 weights on wgmma or tcgen05, in one persistent launch.
#pragma once

#include "backends/cuda/ops/linear/matmul_weights.cuh"
#include "backends/cuda/ops/linear/siblings/sibling_pass.cuh"

namespace kernelc::cuda {

template <class Loop, class Traits>
KC_HD void multiply_sibling_weights(const SiblingArguments& all) {
  Loop().run([&](const auto& visit) {
    for_each_sibling_pass<Loop::kRows>(all, [&](const SiblingPass& pass) {
      visit(WeightsOperands::of(pass.job), pass,
            [&] { return SiblingEpilogue<Traits>(pass, Loop::Pipeline::free_memory()); });
    });
  });
}

template <class Traits, int Rows>
__global__ void __launch_bounds__(kWgmmaThreads, 1)
    matmul_siblings_weights_wgmma(const __grid_constant__ SiblingArguments all) {
  multiply_sibling_weights<WeightsWgmmaLoop<WeightsTile<Traits, Rows>>, Traits>(all);
}

template <class Traits, int Rows>
__global__ void __launch_bounds__(kTcgen05Threads, 1)
    matmul_siblings_weights_tcgen05(const __grid_constant__ SiblingArguments all) {
  multiply_sibling_weights<WeightsTcgen05Loop<WeightsTile<Traits, Rows>>, Traits>(all);
}

}  // namespace kernelc::cuda
