// The router. A warp takes a token, and keeps the ranks of its experts in shared memory.
//
// A Traits has Logit, Bias, kMostExperts and router(), a numerics::Router.
#pragma once

#include "backends/cuda/device/block.cuh"
#include "backends/cuda/device/run.cuh"
#include "backends/cuda/ops/experts/arguments.hpp"

namespace kernelc::cuda {

// A lane takes a group. Each starts at another expert, so that groups of 32 don't meet on one bank.
KC_HD void drop_losing_groups(const numerics::Router& router, int size, uint32_t* ranks, uint32_t* group_ranks) {
  const auto for_each_rank = [&](int group, const auto& visit) {
    for (int i = 0, at = group % size; i < size; ++i, at = at + 1 == size ? 0 : at + 1)
      visit(ranks[group * size + at]);
  };
  __syncwarp();
  for (int group = lane_index(); group < router.groups; group += kWarpThreads) {
    numerics::BestTwo best;
    for_each_rank(group, [&](uint32_t rank) { best.add(rank); });
    group_ranks[group] = router.group_rank(best);
  }
  __syncwarp();
  for (int group = lane_index(); group < router.groups; group += kWarpThreads) {
    if (router.group_loses(group_ranks, group))
      for_each_rank(group, [](uint32_t& rank) { rank = numerics::kOutOfTheRace; });
  }
  __syncwarp();
}

// Gives every lane the best expert that is left. A lane touches only its own ranks.
KC_HD int take_best(uint32_t* ranks, int experts) {
  uint32_t best = numerics::kOutOfTheRace;
  int mine = 0;
  for (int expert = lane_index(); expert < experts; expert += kWarpThreads) {
    mine = ranks[expert] > best ? expert : mine;
    best = max(best, ranks[expert]);
  }
  const bool has_best = best == __reduce_max_sync(kWholeWarp, best);
  const int taken = __reduce_min_sync(kWholeWarp, has_best ? mine : numerics::kMostExperts);
  if (taken % kWarpThreads == lane_index()) ranks[taken] = numerics::kOutOfTheRace;
  return taken;
}

template <class Traits>
__global__ void __launch_bounds__(RouteArguments::kWarps* kWarpThreads)
    route(const __grid_constant__ RouteArguments job) {
  constexpr int kWarps = RouteArguments::kWarps;
  constexpr numerics::Router kRouter = Traits::router();
  constexpr int kRounds = divide_up(kRouter.top_k, kWarpThreads);
  __shared__ uint32_t memory[kWarps][Traits::kMostExperts + kRouter.groups];
  await_prior_grids();
  uint32_t* const ranks = memory[warp_index()];
  for (int64_t token = int64_t{blockIdx.x} * kWarps + warp_index(); token < job.tokens;
       token += int64_t{gridDim.x} * kWarps) {
    const auto logit = [&](int expert) {
      return widen(*Place<2>{{token, expert}}.in<const typename Traits::Logit>(job.logits));
    };
#pragma unroll 4
    for (int expert = lane_index(); expert < job.experts; expert += kWarpThreads) {
      const float bias =
          kRouter.has_bias ? widen(*Place<1>{{expert}}.in<const typename Traits::Bias>(job.bias)) : 0;
      ranks[expert] = Traits::router().rank(logit(expert), bias);
    }
    if (kRouter.groups > 1)
      drop_losing_groups(Traits::router(), job.experts / kRouter.groups, ranks, ranks + Traits::kMostExperts);

    // Pick j stays with lane j % 32.
    float shares[kRounds];
    float first = 0;
    float total = 0;
#pragma unroll
    for (int round = 0; round < kRounds; ++round) {
      const int picks = numerics::lesser(kRouter.top_k - round * kWarpThreads, +kWarpThreads);
      int mine = 0;
#pragma unroll 1
      for (int j = 0; j < picks; ++j) {
        const int taken = take_best(ranks, job.experts);
        if (j == lane_index()) mine = taken;
      }
      if (lane_index() < picks)
        *Place<2>{{token, round * kWarpThreads + lane_index()}}.in<int32_t>(job.picks) = mine;
      const float own = logit(mine);
      if (round == 0) first = __shfl_sync(kWholeWarp, own, 0);
      shares[round] = Traits::router().share(own, first);
      for (int j = 0; j < picks; ++j) total += __shfl_sync(kWholeWarp, shares[round], j);
    }
    if (Traits::router().sums_all_experts()) {
      static_assert(numerics::kPartialSums == kWarpThreads);
      float sum = 0;
      for (int expert = lane_index(); expert < job.experts; expert += kWarpThreads)
        sum += Traits::router().share(logit(expert), first);
      total = 0;
      for (int lane = 0; lane < kWarpThreads; ++lane) total += __shfl_sync(kWholeWarp, sum, lane);
    }
#pragma unroll
    for (int round = 0; round < kRounds; ++round) {
      const int j = round * kWarpThreads + lane_index();
      if (j < kRouter.top_k)
        *Place<2>{{token, j}}.in<float>(job.weights) = Traits::router().weight(shares[round], total);
    }
  }
}

}  // namespace kernelc::cuda
