// `matmul_siblings` on the loops that TMA feeds, in one persistent launch.
#pragma once

#include "backends/cuda/ops/linear/matmul_tma.cuh"
#include "backends/cuda/ops/linear/siblings/sibling_pass.cuh"

namespace kernelc::cuda {

template <class Traits>
struct WithOperandsByPass : Traits {
  static constexpr bool kOperandsByPass = true;
};

template <class Loop, class Traits>
KC_HD void multiply_siblings_through_tma(const SiblingArguments& all) {
  const MatmulArguments& first = all.products[all.first];
  Loop().run(first.maps, first.work.operands, [&](const auto& visit) {
    for_each_sibling_pass<TmaShape::kRows>(all, [&](const SiblingPass& pass) {
      TmaPass loaded = tma_pass_of<Traits>(pass);
      loaded.maps = &pass.job.maps;
      loaded.operands = &pass.job.work.operands;
      visit(loaded, [&] { return SiblingEpilogue<Traits>(pass, Loop::Pipeline::free_memory()); });
    });
  });
}

template <class Traits, int Columns>
__global__ void __launch_bounds__(kWgmmaThreads, 1)
    matmul_siblings_wgmma(const __grid_constant__ SiblingArguments all) {
  multiply_siblings_through_tma<WgmmaLoop<WithOperandsByPass<Traits>, Columns>, Traits>(all);
}

template <class Traits, int Columns, int Blocks>
__global__ void __launch_bounds__(kTcgen05Threads, 1)
    matmul_siblings_tcgen05(const __grid_constant__ SiblingArguments all) {
  multiply_siblings_through_tma<Tcgen05Loop<WithOperandsByPass<Traits>, Columns, Blocks>, Traits>(all);
}

}  // namespace kernelc::cuda
