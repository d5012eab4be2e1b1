// A bitonic sorting network over the tile that a block holds in registers.
#pragma once

#include "backends/cuda/device/block.cuh"
#include "backends/cuda/device/radix_arguments.hpp"

namespace kernelc::cuda {

// A tile in shared memory. A gap follows each thread's items, which spreads a warp's accesses over the banks.
template <class Item>
struct SortTile {
  Item slots[kSortTile + kBlockThreads];

  KC_HD Item& operator[](uint32_t at) { return slots[at + at / kSortItemsEach]; }
  KC_HD Item& of_thread(uint32_t thread, int i) { return slots[thread * (kSortItemsEach + 1) + i]; }

  // The whole block must call it.
  KC_HD void assign(const Item (&items)[kSortItemsEach]) {
    __syncthreads();
#pragma unroll
    for (int i = 0; i < kSortItemsEach; ++i) of_thread(threadIdx.x, i) = items[i];
    __syncthreads();
  }
};

// Each item meets the one at the same index in the thread that is `apart` away, and the lower or the higher stays.
template <class Item>
KC_HD void exchange_with_thread(Item (&items)[kSortItemsEach], int apart, bool keeps_lower, SortTile<Item>& tile) {
  const auto meet = [&](Item& own, const Item& other) {
    if ((other < own) == keeps_lower) own = other;
  };
  if (apart < kWarpThreads) {
#pragma unroll
    for (Item& item : items)
      meet(item, {__shfl_xor_sync(kWholeWarp, item.place, apart), __shfl_xor_sync(kWholeWarp, item.key, apart)});
    return;
  }
  tile.assign(items);
#pragma unroll
  for (int i = 0; i < kSortItemsEach; ++i) meet(items[i], Item{tile.of_thread(threadIdx.x ^ apart, i)});
}

// Thread t holds the tile's items from t·kSortItemsEach on. In each run of `length` items, this puts the lowest
// `kept` first, in order. Both numbers are powers of two, and at least kSortItemsEach. It overwrites `tile`, and
// the whole block must call it.
//
// The network merges sorted runs in pairs, one rising and one falling. Once they are `kept` long, the lower item of
// each pair of places is enough, and only `kept` items are merged.
template <class Item>
KC_HD void sort_runs(Item (&items)[kSortItemsEach], int length, int kept, SortTile<Item>& tile) {
  const int first = static_cast<int>(threadIdx.x) * kSortItemsEach;
#pragma unroll 1
  for (int size = 2; size <= length; size *= 2) {
    const auto rises_at = [&](int at) { return (at & size & (length - 1)) == 0; };
#pragma unroll 1
    for (int apart = size / 2; apart >= kSortItemsEach; apart = min(apart, kept) / 2) {
      const bool keeps_lower = apart >= kept || ((first & apart) == 0) == rises_at(first);
      exchange_with_thread(items, apart / kSortItemsEach, keeps_lower, tile);
    }
#pragma unroll
    for (int apart = kSortItemsEach / 2; apart > 0; apart /= 2) {
      if (apart >= size) continue;
#pragma unroll
      for (int i = 0; i < kSortItemsEach; ++i) {
        if ((i & apart) != 0) continue;
        const Item one = items[i];
        const Item other = items[i | apart];
        const bool swaps = (other < one) == rises_at(first + i);
        items[i] = swaps ? other : one;
        items[i | apart] = swaps ? one : other;
      }
    }
  }
}

}  // namespace kernelc::cuda
