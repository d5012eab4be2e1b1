// Sorts the places of a pattern's entries by their rows or columns. Only the places move, and each pass looks their
// keys up again, so that a sort needs no room for keys.
#pragma once

#include "backends/cuda/device/radix_pass.cuh"
#include "backends/cuda/ops/sparse/warp.cuh"

namespace kernelc::cuda::sparse {

// A Pass of radix_pass.cuh.
class PlacePass {
 public:
  using Arguments = PlaceSortArguments;

  struct alignas(8) Item {
    int32_t place;
    int32_t key;
  };

  KC_HD PlacePass(const Arguments& job, int64_t /*row*/) : job_(job) {}

  KC_HD void load(Item (&items)[kSortItemsEach], uint32_t first, uint32_t step, uint32_t end) const {
#pragma unroll
    for (int i = 0; i < kSortItemsEach; ++i) items[i].place = job_.from[min(first + i * step, end - 1)];
#pragma unroll
    for (Item& item : items) item.key = job_.keys[item.place];
  }

  KC_HD uint32_t digit_of(const Item& item) const { return (item.key >> job_.shift) & (kRadix - 1); }
  KC_HD void store(uint32_t at, const Item& item) const { job_.to[at] = item.place; }

 private:
  const Arguments& job_;
};

}  // namespace kernelc::cuda::sparse
