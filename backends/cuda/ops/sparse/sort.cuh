// A pass of a stable radix sort: count each tile's digits, scan the counts, and move the places.
#pragma once

#include "backends/cuda/ops/sparse/warp.cuh"

namespace kernelc::cuda::sparse {

inline constexpr int kTileRounds = kTileEntries / kWarpThreads;

// The sum over the lanes before this one.
KC_HD uint32_t sum_before(uint32_t value) {
  uint32_t sum = value;
#pragma unroll
  for (int distance = 1; distance < kWarpThreads; distance *= 2) {
    const uint32_t earlier = __shfl_up_sync(kWholeWarp, sum, distance);
    if (lane_index() >= distance) sum += earlier;
  }
  return sum - value;
}

KC_HD int count_before(uint32_t lanes) { return __popc(lanes & ((1U << lane_index()) - 1)); }

// A lane's entries of a tile, loaded together so that their latencies overlap. Past the end, the digit is kRadix.
struct SortTile {
  KC_HD SortTile(const SortArguments& job, int64_t tile) {
    const int64_t first = tile * kTileEntries + lane_index();
#pragma unroll
    for (int i = 0; i < kTileRounds; ++i) {
      places[i] = job.from[lesser(first + int64_t{i} * kWarpThreads, job.entries - 1)];
    }
#pragma unroll
    for (int i = 0; i < kTileRounds; ++i) {
      const int digit = (job.keys[places[i]] >> job.shift) & (kRadix - 1);
      digits[i] = first + int64_t{i} * kWarpThreads < job.entries ? digit : kRadix;
    }
  }

  int32_t places[kTileRounds];
  int32_t digits[kTileRounds];
};

KC_HD uint32_t* counters_of_warp() {
  __shared__ uint32_t counters[kWarps][kRadix + 1];
  return counters[threadIdx.x / kWarpThreads];
}

__global__ void __launch_bounds__(kThreads) count_digits(const SortArguments job) {
  uint32_t* counters = counters_of_warp();
  const int64_t tiles = divide_up(job.entries, kTileEntries);
  for (int64_t tile = warp_in_grid(); tile < tiles; tile += warps_in_grid()) {
    const SortTile own(job, tile);
    for (int digit = lane_index(); digit < kRadix; digit += kWarpThreads) counters[digit] = 0;
    __syncwarp();
#pragma unroll
    for (const int32_t digit : own.digits) atomicAdd(counters + digit, 1);
    __syncwarp();
    for (int digit = lane_index(); digit < kRadix; digit += kWarpThreads) {
      job.counts[digit * tiles + tile] = counters[digit];
    }
  }
}

__global__ void __launch_bounds__(kThreads) scan_counts(const ScanArguments job) {
  for (int64_t series = warp_in_grid(); series < job.series; series += warps_in_grid()) {
    uint32_t* counts = job.counts + series * job.tiles;
    uint32_t total = 0;
#pragma unroll 1
    for (int64_t tile = lane_index(); tile < round_up(job.tiles, kWarpThreads); tile += kWarpThreads) {
      const uint32_t count = tile < job.tiles ? counts[tile] : 0;
      const uint32_t before = total + sum_before(count);
      if (tile < job.tiles) counts[tile] = before;
      total = __shfl_sync(kWholeWarp, before + count, kWarpThreads - 1);
    }
    if (lane_index() == 0) job.totals[series] = total;
  }
}

__global__ void __launch_bounds__(kThreads) move_by_digit(const SortArguments job) {
  uint32_t* next = counters_of_warp();
  const int64_t tiles = divide_up(job.entries, kTileEntries);
  for (int64_t tile = warp_in_grid(); tile < tiles; tile += warps_in_grid()) {
    const SortTile own(job, tile);
    uint32_t lower = 0;
    for (int digit = lane_index(); digit < kRadix; digit += kWarpThreads) {
      const uint32_t total = job.totals[digit];
      next[digit] = lower + sum_before(total) + job.counts[digit * tiles + tile];
      lower += __reduce_add_sync(kWholeWarp, total);
    }
    __syncwarp();
#pragma unroll
    for (int i = 0; i < kTileRounds; ++i) {
      const uint32_t alike = __match_any_sync(kWholeWarp, own.digits[i]);
      const uint32_t first = next[own.digits[i]];
      if (own.digits[i] < kRadix) job.to[first + count_before(alike)] = own.places[i];
      __syncwarp();
      if (count_before(alike) == 0) next[own.digits[i]] = first + __popc(alike);
      __syncwarp();
    }
  }
}

}  // namespace kernelc::cuda::sparse
