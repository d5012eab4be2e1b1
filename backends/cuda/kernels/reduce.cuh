// Reductions of a number over neighbouring threads.
#pragma once

#include "backends/cuda/kernels/block.cuh"

namespace kernelc::cuda {

// Gives each thread the result for its group of `size`, a power of two. `merge` is commutative, so all get the same
// bits. The whole block must call it.
template <class T, class Merge>
KC_HD T reduce_group(T value, int size, const Merge& merge) {
#pragma unroll
  for (int apart = 1; apart < kWarpThreads; apart *= 2) {
    if (apart < size) value = merge(value, __shfl_xor_sync(kWholeWarp, value, apart));
  }
  if (size <= kWarpThreads) return value;
  constexpr int kWarps = kBlockThreads / kWarpThreads;
  __shared__ T of_warps[kWarps];
  const int warps = size / kWarpThreads;
  const int warp = static_cast<int>(threadIdx.x) / kWarpThreads;
  __syncthreads();
  if (lane_index() == 0) of_warps[warp] = value;
  __syncthreads();
  value = of_warps[warp & -warps];
#pragma unroll
  for (int i = 1; i < kWarps; ++i) {
    if (i < warps) value = merge(value, of_warps[(warp & -warps) + i]);
  }
  return value;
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
