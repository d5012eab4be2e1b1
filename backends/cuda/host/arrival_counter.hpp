// The host's side of device/arrival_counter.hpp.
#pragma once

#include <random>

#include "backends/cuda/device/arrival_counter.hpp"

namespace kernelc::cuda {

// For one launch. The memory may hold anything.
inline ArrivalCounters arrival_counters_at(void* memory) {
  thread_local std::mt19937_64 random(uint64_t{std::random_device()()} << 32 | std::random_device()());
  return {static_cast<uint64_t*>(memory), (random() | 1) << ArrivalCounters::kCountBits};
}

}  // namespace kernelc::cuda
