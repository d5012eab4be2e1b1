// The kernels' side of arrival_counter.hpp.
#pragma once

#include "backends/cuda/device/arrival_counter.hpp"
#include "backends/cuda/device/block.cuh"

namespace kernelc::cuda {

// For a whole warp. True in the last of the `expected` warps that arrive at the counter, which then sees what the
// others wrote before they arrived.
KC_HD bool warp_arrives_last(const ArrivalCounters& counters, uint32_t index, int expected) {
  uint64_t* const word = counters.words + index;
  const bool leads = lane_index() == 0;
  uint64_t found = 0;
  // Before the fence, which hides the time that this takes.
  if (leads) asm volatile("ld.relaxed.gpu.global.u64 %0, [%1];" : "=l"(found) : "l"(word) : "memory");
  __threadfence();
  __syncwarp();
  bool is_last = false;
  if (leads) {
    // If this fails, another warp has set the tag. Nobody erases it before this warp has arrived.
    if ((found ^ counters.tag) >> ArrivalCounters::kCountBits != 0) atomicCAS(word, found, counters.tag);
    is_last = (atomicAdd(word, uint64_t{1}) & ArrivalCounters::kMostArrivals) == expected - 1;
    __threadfence();
    if (is_last) *word = 0;
  }
  __syncwarp();
  return __any_sync(kWholeWarp, is_last) != 0;
}

}  // namespace kernelc::cuda
