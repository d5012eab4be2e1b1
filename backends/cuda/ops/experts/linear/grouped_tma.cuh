// A grouped product on the loops that TMA feeds, in one persistent launch. A box may reach past its group, and the
// sums of those rows are dropped.
#pragma once

#include "backends/cuda/ops/experts/linear/grouped_epilogue.cuh"
#include "backends/cuda/ops/linear/matmul_tma.cuh"

namespace kernelc::cuda {

template <class Loop, class Traits, int Columns>
KC_HD void multiply_groups_through_tma(const GroupedArguments& job) {
  Loop().run(job.product.maps, job.product.work.operands, [&](const auto& visit) {
    for_each_grouped_pass<Traits>(job, [&](const GroupedPass& pass) {
      TmaPass loaded = tma_pass_of<Traits>(pass);
      loaded.gate_map = &job.gate_map;
      loaded.gate = &job.gate;
      visit(loaded, [&] {
        return GroupedEpilogue<Traits, TmaShape::kRows, Columns, TmaStaging<Loop, SubtileCopy::kWholeByTma>>(
            job, pass, Loop::Pipeline::free_memory());
      });
    });
    await_bulk_stores();
  });
}

template <class Traits, int Columns>
__global__ void __launch_bounds__(kWgmmaThreads, 1) grouped_wgmma(const __grid_constant__ GroupedArguments job) {
  multiply_groups_through_tma<WgmmaLoop<Traits, Columns>, Traits, Columns>(job);
}

template <class Traits, int Columns, int Blocks>
__global__ void __launch_bounds__(kTcgen05Threads, 1)
    grouped_tcgen05(const __grid_constant__ GroupedArguments job) {
  multiply_groups_through_tma<Tcgen05Loop<Traits, Columns, Blocks>, Traits, Columns>(job);
}

}  // namespace kernelc::cuda
