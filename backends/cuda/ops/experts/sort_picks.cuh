// A stable counting sort of the picks, so that no slot depends on how warps are scheduled. A Traits has kExperts.
#pragma once

#include "backends/cuda/device/block_reduce.cuh"
#include "backends/cuda/device/run.cuh"
#include "backends/cuda/ops/experts/arguments.hpp"
#include "numerics/experts/routing.hpp"

namespace kernelc::cuda {

// One block's picks, with a counter in shared memory for each warp and bin.
template <int Experts>
class BlockPicks {
 public:
  static constexpr int kBins = Experts + 1;

  // It counts them. The whole block must call it.
  KC_HD explicit BlockPicks(const SortPicksArguments& job) : job_(job), warp_(warp_index()) {
    for (int bin = lane_index(); bin < kBins; bin += kWarpThreads) counter(warp_, bin) = 0;
    __syncwarp();
    for_each_pick([&](uint32_t /*pick*/, int bin) {
      if (bin < kBins) atomicAdd(&counter(warp_, bin), 1);
    });
    __syncthreads();
  }

  KC_HD static uint32_t count(int bin) {
    uint32_t sum = 0;
    for (int warp = 0; warp < kBlockWarps; ++warp) sum += counter(warp, bin);
    return sum;
  }

  // Turns the bin's counts into the slot at which each warp starts.
  KC_HD static void start_at(int bin, uint32_t slot) {
    for (int warp = 0; warp < kBlockWarps; ++warp) {
      const uint32_t own = counter(warp, bin);
      counter(warp, bin) = slot;
      slot += own;
    }
  }

  KC_HD void write_slots() const {
    for_each_pick([&](uint32_t pick, int bin) {
      const uint32_t alike = __match_any_sync(kWholeWarp, bin);
      const uint32_t slot = bin < kBins ? counter(warp_, bin) + __popc(alike & ((1U << lane_index()) - 1)) : 0;
      __syncwarp();
      if (bin < kBins) {
        *place_of(pick).template in<uint32_t>(job_.slots) = slot;
        if (alike >> lane_index() == 1) counter(warp_, bin) = slot + 1;
      }
      if (bin == Experts && job_.bad_index != nullptr && !is_skipped(pick))
        atomicMax(job_.bad_index, ~uint64_t{pick});
      __syncwarp();
    });
  }

 private:
  KC_HD static uint32_t& counter(int warp, int bin) {
    extern __shared__ __align__(128) uint8_t block_memory[];
    return reinterpret_cast<uint32_t*>(block_memory)[warp * kBins + bin];
  }

  KC_HD Place<2> place_of(uint32_t pick) const { return {{pick / job_.top_k, pick % job_.top_k}}; }

  KC_HD bool is_skipped(uint32_t pick) const {
    return job_.skips && *place_of(pick).template in<const int32_t>(job_.picks) == numerics::kSkippedPick;
  }

  // The whole warp visits together. Past the last pick, the bin is kBins.
  template <class Visit>
  KC_HD void for_each_pick(const Visit& visit) const {
    const uint32_t first = (blockIdx.x * kBlockWarps + warp_) * job_.warp_picks;
    for (uint32_t at = first; at < min(first + job_.warp_picks, job_.count); at += kWarpThreads) {
      const uint32_t pick = at + lane_index();
      visit(pick, pick < job_.count
                      ? min(*place_of(pick).template in<const uint32_t>(job_.picks), uint32_t{Experts})
                      : kBins);
    }
  }

  const SortPicksArguments& job_;
  int warp_;
};

// A grid of one block does without it.
template <class Traits>
__global__ void __launch_bounds__(kBlockThreads) count_picks(const __grid_constant__ SortPicksArguments job) {
  using Picks = BlockPicks<Traits::kExperts>;
  await_prior_grids();
  const Picks picks(job);
  for (int bin = static_cast<int>(threadIdx.x); bin < Picks::kBins; bin += kBlockThreads)
    job.counts[blockIdx.x * Picks::kBins + bin] = Picks::count(bin);
}

template <class Traits>
__global__ void __launch_bounds__(kBlockThreads) sort_picks(const __grid_constant__ SortPicksArguments job) {
  using Picks = BlockPicks<Traits::kExperts>;
  await_prior_grids();
  const Picks picks(job);
  uint32_t done = 0;
#pragma unroll 1
  for (int first = 0; first < Picks::kBins; first += kBlockThreads) {
    const int bin = first + static_cast<int>(threadIdx.x);
    uint32_t total = 0;
    uint32_t earlier = 0;
#pragma unroll 8
    for (uint32_t block = 0; bin < Picks::kBins && gridDim.x > 1 && block < gridDim.x; ++block) {
      if (block == blockIdx.x) earlier = total;
      total += job.counts[block * Picks::kBins + bin];
    }
    if (bin < Picks::kBins && gridDim.x == 1) total = Picks::count(bin);
    const Scanned scanned = sum_along_block(total);
    if (bin < Picks::kBins) {
      Picks::start_at(bin, done + scanned.before + earlier);
      if (blockIdx.x == 0) *Place<1>{{bin}}.in<uint32_t>(job.offsets) = done + scanned.before;
    }
    done += scanned.all;
  }
  __syncthreads();
  picks.write_slots();
}

}  // namespace kernelc::cuda
