// From both operands' summaries to the Choice and each row's scale. Half of each block serves each operand.
// Where a sample may skip the residues, the same blocks take its patches.
#pragma once

#include "backends/cuda/device/block.cuh"
#include "backends/cuda/ops/ozaki/arguments.hpp"
#include "backends/cuda/ops/ozaki/sample.cuh"

namespace kernelc::cuda {

// Calls visit(side, row) for this thread's rows of its half's operand.
template <class Visit>
KC_HD void for_own_rows(const ScaleArguments& job, const Visit& visit) {
  ScaleArguments::Side side = job.a;
  if (threadIdx.x >= kSideThreads) side = job.b;
#pragma unroll 1
  for (int64_t row = int64_t{blockIdx.x} * kSideThreads + threadIdx.x % kSideThreads; row < side.rows;
       row += int64_t{gridDim.x} * kSideThreads) {
    visit(side, row);
  }
}

// The grid has job.parts blocks.
__global__ void __launch_bounds__(kBlockThreads) gather_demands(const ScaleArguments job) {
  await_prior_grids();
  numerics::Demand demand;
  for_own_rows(job, [&](const ScaleArguments::Side& side, int64_t row) {
    demand.add(job.tables->scheme, side.summaries[row], job.size_k);
  });
  demand = merge_in_groups(demand, kSideThreads, 1);
  if (threadIdx.x % kSideThreads == 0) job.demands[2 * blockIdx.x + threadIdx.x / kSideThreads] = demand;
  if (blockIdx.x == 0 && threadIdx.x == 0) *job.tally = 0;
}

// One thread of the grid calls it.
KC_HD void publish_choice(const ScaleArguments& job, const numerics::Choice& choice) {
  *job.choice = choice;
  if (job.most_products == nullptr) return;
  atomicMax(job.most_products, static_cast<uint64_t>(numerics::products_taken(job.tables->scheme, choice)));
  atomicMax(job.most_moduli, static_cast<uint64_t>(choice.count));
}

// One word counts the patches and adds up their times, so the block that adds the last knows the sum with no fence.
KC_HD void sample_and_publish(const ScaleArguments& job, const numerics::Choice& choice) {
  constexpr uint32_t kOnePatch = 1 << 24;
#pragma unroll 1
  for (int patch = blockIdx.x; patch < job.patches; patch += gridDim.x) {
    const uint32_t own = kOnePatch + job.costs.tile_time(rejected_in_device_patch(job, choice, patch));
    if (threadIdx.x == 0) {
      const uint32_t tally = atomicAdd(job.tally, own) + own;
      if (tally / kOnePatch == static_cast<uint32_t>(job.patches)) {
        const bool is_wasted = job.costs.is_wasted(numerics::products_taken(job.tables->scheme, choice),
                                                   tally % kOnePatch, job.patches);
        publish_choice(job, is_wasted ? numerics::Choice{} : choice);
      }
    }
  }
}

// Every block makes the same Choice for itself, which saves a launch.
__global__ void __launch_bounds__(kBlockThreads, 2) scale_rows(const ScaleArguments job) {
  __shared__ alignas(numerics::Demand) uint8_t storage[2 * sizeof(numerics::Demand)];
  await_prior_grids();
  auto* demands = reinterpret_cast<numerics::Demand*>(storage);
  const int own_side = threadIdx.x / kSideThreads;
  const int part = threadIdx.x % kSideThreads;
  numerics::Demand demand;
  if (part < job.parts) demand = job.demands[2 * part + own_side];
  demand = merge_in_groups(demand, kSideThreads, 1);
  if (part == 0) demands[own_side] = demand;
  __syncthreads();

  const numerics::Scheme& scheme = job.tables->scheme;
  const numerics::Choice choice = numerics::choose(scheme, demands[0], demands[1], job.size_k);
  const int budget = own_side == 0 ? choice.budget[0] : choice.budget[1];
  for_own_rows(job, [&](const ScaleArguments::Side& side, int64_t row) {
    side.scales[row] = numerics::scale_row(scheme, side.summaries[row], budget, job.size_k);
  });
  if (job.patches > 0 && numerics::is_worth_sampling(choice, demands[0], demands[1])) {
    sample_and_publish(job, choice);
  } else if (blockIdx.x == 0 && threadIdx.x == 0) {
    publish_choice(job, choice);
  }
}

}  // namespace kernelc::cuda
