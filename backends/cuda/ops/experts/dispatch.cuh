// Moves tokens to their experts' rows, and back.
//
// A Traits has Element and kRun. That of `scatter` also has Blocks, and that of `combine` Weight and Epilogue.
#pragma once

#include "backends/cuda/device/epilogue/fused_expr.cuh"
#include "backends/cuda/device/epilogue/scaling.cuh"
#include "backends/cuda/ops/experts/arguments.hpp"
#include "numerics/experts/routing.hpp"

namespace kernelc::cuda {

// Calls visit(token, column, count) in whole warps. The count is as Run takes it.
template <int Length, class Visit>
KC_HD void for_each_run(const TokenRuns& runs, const Visit& visit) {
  const int64_t across = runs.across(Length);
  for (int64_t task = int64_t{blockIdx.x} * kBlockWarps + warp_index(); task < runs.tokens * across;
       task += int64_t{gridDim.x} * kBlockWarps) {
    const int64_t token = task / across;
    const int64_t column = ((task - token * across) * kWarpThreads + lane_index()) * Length;
    visit(token, column, static_cast<int>(numerics::lesser<int64_t>(runs.columns - column, Length)));
  }
}

// Below that of a skipped pick if it is out of range.
KC_HD int64_t slot_of(const TokenRuns& runs, int64_t token, int64_t pick) {
  const int64_t slot = load_global(Place<2>{{token, pick}}.in<const int32_t>(runs.slots));
  return slot < runs.rows ? slot : numerics::kSkippedPick - 1;
}

template <class Traits>
__global__ void __launch_bounds__(kBlockThreads) scatter(const __grid_constant__ ScatterArguments job) {
  using Blocks = typename Traits::Blocks;
  await_prior_grids();
  for_each_run<Traits::kRun>(job.runs, [&](int64_t token, int64_t column, int count) {
    const auto to_each_slot = [&](const auto& store) {
#pragma unroll 4
      for (int64_t pick = 0; pick < job.runs.top_k; ++pick) {
        const int64_t slot = slot_of(job.runs, token, pick);
        store(Place<2>{{slot, column}}, slot < 0 ? 0 : count);
      }
    };
    Run<typename Traits::Element, Traits::kRun> run;
    run.load(job.x, Place<2>{{token, column}}, count);
    if constexpr (Blocks::kBlock == 0) {
      to_each_slot([&](const Place<2>& place, int stored) { run.store(job.data, place, stored); });
    } else {
      float values[Traits::kRun];
#pragma unroll
      for (int i = 0; i < Traits::kRun; ++i) values[i] = widen(run[i]);
      const auto found = Blocks::scale_of(values, count);
      const auto data = scaled_to<typename Blocks::Data>(values, found.multiplier);
      to_each_slot([&](const Place<2>& place, int stored) {
        data.store(job.data, place, stored);
        Blocks::template store_scale<Traits::kRun>(found.scale, stored, place, job.scales);
      });
    }
  });
}

// A token's rows are added in the order of its picks. A few of their loads are in flight together.
template <class Traits>
__global__ void __launch_bounds__(kBlockThreads, 2) combine(const __grid_constant__ CombineArguments job) {
  constexpr int kTogether = 4;
  await_prior_grids();
  for_each_run<Traits::kRun>(job.runs, [&](int64_t token, int64_t column, int count) {
    float sums[Traits::kRun] = {};
#pragma unroll 1
    for (int64_t first = 0; first < job.runs.top_k; first += kTogether) {
      Run<typename Traits::Element, Traits::kRun> rows[kTogether];
      float weights[kTogether];
#pragma unroll
      for (int i = 0; i < kTogether; ++i) {
        const int64_t slot =
            first + i < job.runs.top_k ? slot_of(job.runs, token, first + i) : numerics::kSkippedPick;
        rows[i].load(job.rows, Place<2>{{slot, column}}, slot < 0 ? 0 : count);
        weights[i] =
            slot < 0 ? 0 : widen(*Place<2>{{token, first + i}}.in<const typename Traits::Weight>(job.weights));
        if (slot < numerics::kSkippedPick && column == 0 && job.bad_index != nullptr)
          atomicMax(job.bad_index, ~static_cast<uint64_t>(token * job.runs.top_k + first + i));
      }
#pragma unroll
      for (int i = 0; i < kTogether * Traits::kRun; ++i)
        sums[i % Traits::kRun] += weights[i / Traits::kRun] * widen(rows[i / Traits::kRun][i % Traits::kRun]);
    }
    evaluate<typename Traits::Epilogue>(job.epilogue, Place<2>{{token, column}}, count, sums);
  });
}

}  // namespace kernelc::cuda
