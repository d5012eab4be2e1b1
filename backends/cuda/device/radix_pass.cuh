// One pass of a stable radix sort of many rows: count each part's digits, scan the counts, and move the items.
//
// A `Pass` says what is sorted. It is made from the kernel's argument and a row's number, and has:
//   Arguments                     the argument's type, with a RowParts named `cut`
//   Item
//   load(items, first, step, end) sets items[i] to the item at first + i·step, or to any item if that is past `end`
//   digit_of(item)                a digit, or kRadix for an item that is dropped
//   store(at, item)
#pragma once

#include "backends/cuda/device/block_reduce.cuh"
#include "backends/cuda/device/radix_arguments.hpp"

namespace kernelc::cuda {

// On a multiprocessor, for a kernel that holds a tile. More would make it spill.
template <class Pass>
inline constexpr int kLeastSortBlocks = sizeof(typename Pass::Item) <= 8 ? 3 : 2;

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

// How many of these lanes come before this one.
KC_HD int count_before(uint32_t lanes) { return __popc(lanes & ((1U << lane_index()) - 1)); }

// The lanes that have this lane's digit. It takes a fixed time, whereas __match_any_sync slows down with each
// further value in the warp.
KC_HD uint32_t lanes_with_digit(uint32_t digit) {
  uint32_t lanes = kWholeWarp;
#pragma unroll
  for (int bit = 1; bit <= kRadix; bit *= 2) {
    const bool is_set = (digit & bit) != 0;
    const uint32_t votes = __ballot_sync(kWholeWarp, is_set);
    lanes &= is_set ? votes : ~votes;
  }
  return lanes;
}

struct RowPart {
  // Only a few rows are ever cut, so the numbers of their parts have 32 bits.
  KC_HD RowPart(const RowParts& cut, int64_t number)
      : row(cut.parts == 1 ? number : static_cast<uint32_t>(number) / cut.parts),
        part(static_cast<uint32_t>(number - row * cut.parts)),
        begin(part * cut.part_length),
        end(min(begin + cut.part_length, cut.length)) {}

  int64_t row;
  uint32_t part;
  uint32_t begin;
  uint32_t end;
};

// How often this thread's digit occurs in the row's earlier parts, and in the whole row.
KC_HD Scanned occurrences_of_digit(const RowParts& cut, int64_t row, uint32_t part) {
  const int64_t series = row * kRadix + threadIdx.x;
  const uint32_t* counts = cut.counts + series * cut.parts;
  if (cut.is_scanned()) return {counts[part], cut.totals[series]};
  Scanned sums{0, 0};
#pragma unroll 4
  for (uint32_t each = 0; each < cut.parts; ++each) {
    if (each == part) sums.before = sums.all;
    sums.all += counts[each];
  }
  return sums;
}

template <class Pass>
__global__ void __launch_bounds__(kBlockThreads)
    count_digits(const __grid_constant__ typename Pass::Arguments job) {
  __shared__ uint32_t counters[kRadix];
  await_prior_grids();
  const RowParts& cut = job.cut;
  for (int64_t number = blockIdx.x; number < cut.rows * cut.parts; number += gridDim.x) {
    const RowPart own(cut, number);
    const Pass pass(job, own.row);
    counters[threadIdx.x] = 0;
    __syncthreads();
#pragma unroll 1
    for (uint32_t first = own.begin + threadIdx.x; first < own.end; first += kSortTile) {
      typename Pass::Item items[kSortItemsEach];
      pass.load(items, first, kBlockThreads, own.end);
#pragma unroll
      for (int i = 0; i < kSortItemsEach; ++i) {
        const uint32_t digit = pass.digit_of(items[i]);
        if (first + i * kBlockThreads < own.end && digit < kRadix) atomicAdd(counters + digit, 1);
      }
    }
    __syncthreads();
    cut.counts[(own.row * kRadix + threadIdx.x) * cut.parts + own.part] = counters[threadIdx.x];
  }
}

// A warp takes a series.
__global__ void __launch_bounds__(kBlockThreads) scan_counts(const CountScanArguments job) {
  constexpr int kWarps = kBlockThreads / kWarpThreads;
  await_prior_grids();
  for (int64_t series = int64_t{blockIdx.x} * kWarps + warp_index(); series < job.series;
       series += int64_t{gridDim.x} * kWarps) {
    uint32_t* counts = job.counts + series * job.length;
    uint32_t total = 0;
#pragma unroll 1
    for (int64_t at = lane_index(); at < round_up(job.length, kWarpThreads); at += kWarpThreads) {
      const uint32_t count = at < job.length ? counts[at] : 0;
      const uint32_t before = total + sum_before(count);
      if (at < job.length) counts[at] = before;
      total = __shfl_sync(kWholeWarp, before + count, kWarpThreads - 1);
    }
    if (lane_index() == 0) job.totals[series] = total;
  }
}

// Each tile is first sorted in shared memory, so that neighbouring threads store to neighbouring places.
template <class Pass>
__global__ void __launch_bounds__(kBlockThreads, kLeastSortBlocks<Pass>)
    move_by_digit(const __grid_constant__ typename Pass::Arguments job) {
  using Item = typename Pass::Item;
  constexpr int kWarps = kBlockThreads / kWarpThreads;
  __shared__ Item sorted[kSortTile];
  await_prior_grids();
  // For each warp and digit: first how many items it has seen, and then where in `sorted` they start.
  __shared__ uint32_t counters[kWarps][kRadix + 1];
  __shared__ uint32_t shifts[kRadix];  // from an item's place in `sorted` to its place in the row
  uint32_t* const warp_counters = counters[warp_index()];
  const RowParts& cut = job.cut;
  for (int64_t number = blockIdx.x; number < cut.rows * cut.parts; number += gridDim.x) {
    const RowPart own(cut, number);
    const Pass pass(job, own.row);
    const Scanned occurrences = occurrences_of_digit(cut, own.row, own.part);
    uint32_t next = sum_along_block(occurrences.all).before + occurrences.before;
#pragma unroll 1
    for (uint32_t tile = own.begin; tile < own.end; tile += kSortTile) {
      const uint32_t first = tile + threadIdx.x / kWarpThreads * (kSortTile / kWarps) + lane_index();
      Item items[kSortItemsEach];
      pass.load(items, first, kWarpThreads, own.end);
#pragma unroll
      for (int digit = 0; digit < kRadix; digit += kWarpThreads) warp_counters[digit + lane_index()] = 0;
      __syncwarp();

      uint32_t digits[kSortItemsEach];
      uint32_t ranks[kSortItemsEach];  // among the warp's items with the same digit
#pragma unroll
      for (int i = 0; i < kSortItemsEach; ++i) {
        digits[i] = first + i * kWarpThreads < own.end ? pass.digit_of(items[i]) : kRadix;
        const uint32_t alike = lanes_with_digit(digits[i]);
        ranks[i] = warp_counters[digits[i]] + count_before(alike);
        __syncwarp();
        if (alike >> lane_index() == 1) warp_counters[digits[i]] = ranks[i] + 1;
        __syncwarp();
      }
      __syncthreads();

      uint32_t count = 0;
#pragma unroll
      for (const auto& of_warp : counters) count += of_warp[threadIdx.x];
      const Scanned in_tile = sum_along_block(count);
      shifts[threadIdx.x] = next - in_tile.before;
      next += count;
      uint32_t start = in_tile.before;
#pragma unroll
      for (auto& of_warp : counters) {
        const uint32_t seen = of_warp[threadIdx.x];
        of_warp[threadIdx.x] = start;
        start += seen;
      }
      __syncthreads();

#pragma unroll
      for (int i = 0; i < kSortItemsEach; ++i) {
        if (digits[i] < kRadix) sorted[warp_counters[digits[i]] + ranks[i]] = items[i];
      }
      __syncthreads();
#pragma unroll 2
      for (uint32_t at = threadIdx.x; at < in_tile.all; at += kBlockThreads) {
        const Item item = sorted[at];
        pass.store(at + shifts[pass.digit_of(item)], item);
      }
    }
  }
}

}  // namespace kernelc::cuda
