// Reductions of a number over neighbouring threads.
#pragma once

#include "backends/cuda/device/block.cuh"

namespace kernelc::cuda {

// Gives each thread the result for its group of `size`, a power of two. `merge` is commutative, so all get the same
// bits. The whole block must call it.
template <class T, class Merge>
KC_HD T reduce_group(T value, int size, const Merge& merge) {
  const auto across_lanes = [&](int apart) { return merge(value, __shfl_xor_sync(kWholeWarp, value, apart)); };
  if (size < kWarpThreads) {
#pragma unroll 1
    for (int apart = 1; apart < size; apart *= 2) value = across_lanes(apart);
    return value;
  }
#pragma unroll
  for (int apart = 1; apart < kWarpThreads; apart *= 2) value = across_lanes(apart);
  if (size == kWarpThreads) return value;
  constexpr int kWarps = kBlockThreads / kWarpThreads;
  __shared__ T of_warps[kWarps];
  const uint32_t warp = threadIdx.x / kWarpThreads;
  __syncthreads();
  if (lane_index() == 0) of_warps[warp] = value;
  __syncthreads();
  // Neighbouring lanes take the values of the group's warps.
  value = of_warps[warp ^ (threadIdx.x & (size - 1U) / kWarpThreads)];
#pragma unroll
  for (int apart = 1; apart < kWarps; apart *= 2) {
    const T merged = across_lanes(apart);
    if (apart == 1 || apart * kWarpThreads < size) value = merged;
  }
  return value;
}

struct Scanned {
  uint32_t before;  // of the threads before this one
  uint32_t all;
};

// In the order of the threads. 0 must be neutral to `merge`. The whole block must call it.
template <class Merge>
KC_HD Scanned scan_block(uint32_t value, const Merge& merge) {
  constexpr int kWarps = kBlockThreads / kWarpThreads;
  __shared__ uint32_t of_warps[kWarps];
#pragma unroll
  for (int apart = 1; apart < kWarpThreads; apart *= 2) {
    const uint32_t earlier = __shfl_up_sync(kWholeWarp, value, apart);
    if (lane_index() >= apart) value = merge(value, earlier);
  }
  __syncthreads();
  if (lane_index() == kWarpThreads - 1) of_warps[threadIdx.x / kWarpThreads] = value;
  __syncthreads();
  const uint32_t in_warp = __shfl_up_sync(kWholeWarp, value, 1);
  Scanned scanned{lane_index() == 0 ? 0 : in_warp, 0};
#pragma unroll
  for (uint32_t warp = 0; warp < kWarps; ++warp) {
    if (warp == threadIdx.x / kWarpThreads) scanned.before = merge(scanned.before, scanned.all);
    scanned.all = merge(scanned.all, of_warps[warp]);
  }
  return scanned;
}

KC_HD Scanned sum_along_block(uint32_t value) {
  return scan_block(value, [](uint32_t a, uint32_t b) { return a + b; });
}

template <class T>
KC_HD T sum_of_group(T value, int size) {
  return reduce_group(value, size, [](T a, T b) { return a + b; });
}

// It skips a NaN.
template <class T>
KC_HD T highest_of_group(T value, int size) {
  return reduce_group(value, size, [](T a, T b) { return max(a, b); });
}

}  // namespace kernelc::cuda
