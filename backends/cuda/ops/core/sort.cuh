// Sorts rows, or finds their lowest keys. docs/internals/sorting.md says which kernels a shape takes.
#pragma once

#include "backends/cuda/device/radix_pass.cuh"
#include "backends/cuda/device/run.cuh"
#include "backends/cuda/ops/core/sort_arguments.hpp"
#include "backends/cuda/ops/core/sort_network.cuh"

namespace kernelc::cuda {

// One row as a kernel reads and writes it, for elements of that many bytes. It is a Pass of radix_pass.cuh.
template <int Bytes>
class SortPass {
 public:
  using Arguments = SortArguments;
  using Bits = Chunk<Bytes>;
  using Key = numerics::SortKey<Bits>;
  using Item = numerics::SortItem<Key>;

  KC_HD SortPass(const SortArguments& job, int64_t row) : job_(job), tensors_(job.tensors, row), row_(row) {
    if (job.digit == SortArguments::Digit::kOfKey) return;
    const auto prefix = static_cast<Key>(job.thresholds[row].prefix);
    const bool compares = job.digit == SortArguments::Digit::kAgainstThreshold;
    base_ = compares ? prefix : prefix << kRadixBits;
    mask_ = ~Key{0};
    range_ = compares ? 1 : kRadix;
    digit_below_ = compares ? 0 : kRadix;
    digit_of_base_ = compares ? 1 : 0;
  }

  KC_HD void load(Item (&items)[kSortItemsEach], uint32_t first, uint32_t step, uint32_t end) const {
    if (job_.from != nullptr) {
      const Item* from = static_cast<const Item*>(job_.from) + row_ * job_.cut.length;
#pragma unroll
      for (int i = 0; i < kSortItemsEach; ++i) items[i] = from[min(first + i * step, end - 1)];
      return;
    }
    // All loads are issued before the first is needed.
#pragma unroll
    for (int i = 0; i < kSortItemsEach; ++i)
      items[i] = {first + i * step, tensors_.bits_at(min(first + i * step, end - 1))};
#pragma unroll
    for (Item& item : items) item.key = job_.tensors.order.key_of(item.key);
  }

  KC_HD uint32_t digit_of(const Item& item) const {
    const Key leading = item.key >> job_.shift;
    const Key above = (leading - base_) & mask_;
    const uint32_t digit = above < range_ ? static_cast<uint32_t>(above) + digit_of_base_ : kRadix;
    return leading < base_ ? digit_below_ : digit;
  }

  // What lies past the end of the row that is written is dropped.
  KC_HD void store(uint32_t at, const Item& item) const {
    if (at >= job_.to_length) return;
    if (job_.to == nullptr) return tensors_.write_result(at, item);
    static_cast<Item*>(job_.to)[row_ * job_.to_length + at] = item;
  }

 private:
  const SortArguments& job_;
  backends::SortRow<Bits> tensors_;
  int64_t row_;
  // Each kind of digit is a key's distance above a base, within a range, so that digit_of needs no branch.
  Key base_ = 0;
  Key mask_ = kRadix - 1;
  uint32_t range_ = kRadix;
  uint32_t digit_below_ = 0;
  uint32_t digit_of_base_ = 0;
};

// For rows that fit in a tile, which holds as many as it can.
template <class Pass>
__global__ void __launch_bounds__(kBlockThreads, kLeastSortBlocks<Pass>)
    sort_short_rows(const __grid_constant__ SortArguments job) {
  using Item = typename Pass::Item;
  __shared__ SortTile<Item> tile;
  await_prior_grids();
  const uint32_t threads = job.network_length / kSortItemsEach;  // that share a row
  const uint32_t member = threadIdx.x & (threads - 1);
  const uint32_t tile_rows = kBlockThreads / threads;
  for (int64_t first = int64_t{blockIdx.x} * tile_rows; first < job.cut.rows;
       first += int64_t{gridDim.x} * tile_rows) {
    const int64_t row = first + threadIdx.x / threads;
    const Pass pass(job, min(row, job.cut.rows - 1));
    // An item knows its place, so the threads may take them in the order that coalesces.
    Item items[kSortItemsEach];
    pass.load(items, member, threads, job.cut.length);
#pragma unroll
    for (int i = 0; i < kSortItemsEach; ++i) {
      if (member + i * threads >= job.cut.length) items[i] = Item::padding();
    }
    sort_runs(items, job.network_length, job.network_kept, tile);
    tile.assign(items);
    if (row >= job.cut.rows) continue;
#pragma unroll 1
    for (uint32_t at = member; at < job.to_length; at += threads)
      pass.store(at, Item{tile[(threadIdx.x - member) * kSortItemsEach + at]});
  }
}

// Writes the lowest items of each part, in order, where they fill half a tile at most. Candidates collect in a
// tile. When it is full, the lowest stay, and the last of those becomes the bar that later items must pass. Of
// shuffled data few do, so most items cost one comparison. A part that has too few items is filled up with padding.
template <class Pass>
__global__ void __launch_bounds__(kBlockThreads, kLeastSortBlocks<Pass>)
    select_lowest(const __grid_constant__ SortArguments job) {
  using Item = typename Pass::Item;
  __shared__ SortTile<Item> tile;
  __shared__ uint32_t taken;  // slots of the tile. The order in which they are handed out changes no result
  await_prior_grids();
  const auto kept = static_cast<uint32_t>(job.tensors.kept);
  for (int64_t number = blockIdx.x; number < job.cut.rows * job.cut.parts; number += gridDim.x) {
    const RowPart own(job.cut, number);
    const Pass pass(job, own.row);
    if (threadIdx.x == 0) taken = 0;
    __syncthreads();
    Item bar = Item::padding();
#pragma unroll 1
    for (uint32_t first = own.begin; first < own.end; first += kSortTile) {
      Item incoming[kSortItemsEach];
      pass.load(incoming, first + threadIdx.x, kBlockThreads, own.end);
#pragma unroll
      for (int i = 0; i < kSortItemsEach; ++i) {
        if (first + threadIdx.x + i * kBlockThreads >= own.end) incoming[i] = Item::padding();
      }
#pragma unroll 1
      for (bool overflows = true; overflows;) {
        bool waits = false;
#pragma unroll
        for (Item& item : incoming) {
          if (!(item < bar)) continue;
          const uint32_t slot = atomicAdd(&taken, 1);
          waits = waits || slot >= kSortTile;
          if (slot >= kSortTile) continue;
          tile[slot] = item;
          item = Item::padding();
        }
        overflows = __syncthreads_or(waits ? 1 : 0) != 0;
        if (!overflows && first + kSortTile < own.end) break;

        const int count = min(taken, uint32_t{kSortTile});
        Item items[kSortItemsEach];
#pragma unroll
        for (int i = 0; i < kSortItemsEach; ++i) {
          items[i] = Item::padding();
          if (threadIdx.x * kSortItemsEach + i < count) items[i] = tile.of_thread(threadIdx.x, i);
        }
        sort_runs(items, 1 << (32 - __clz(max(count, job.network_kept) - 1)), job.network_kept, tile);
        tile.assign(items);
        bar = tile[kept - 1];
        if (threadIdx.x == 0) taken = kept;
        __syncthreads();
      }
    }
#pragma unroll 1
    for (uint32_t at = threadIdx.x; at < kept; at += kBlockThreads)
      pass.store(own.part * kept + at, Item{tile[at]});
  }
}

// A step of a radix select. From the counts of the digits within a row's prefix, it adds a digit to the prefix.
__global__ void __launch_bounds__(kBlockThreads) extend_threshold(const __grid_constant__ SortArguments job) {
  await_prior_grids();
  const auto kept = static_cast<uint64_t>(job.tensors.kept);
  for (int64_t row = blockIdx.x; row < job.cut.rows; row += gridDim.x) {
    const KeyThreshold known = job.digit == SortArguments::Digit::kOfKey ? KeyThreshold{} : job.thresholds[row];
    const uint32_t count = occurrences_of_digit(job.cut, row, 0).all;
    const uint64_t below = known.below + sum_along_block(count).before;
    if (below < kept && kept <= below + count)
      job.thresholds[row] = {known.prefix << kRadixBits | threadIdx.x, below};
  }
}

}  // namespace kernelc::cuda
