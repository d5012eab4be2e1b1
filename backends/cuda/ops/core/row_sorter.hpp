// Chooses and launches the kernels of sort.cuh, for `sort` and for the indices of `scatter_into`.
#pragma once

#include <cstddef>
#include <vector>

#include "backends/cuda/host/radix_pass.hpp"
#include "backends/cuda/ops/core/sort_arguments.hpp"

namespace kernelc::cuda {

// The places of the kernels in a unit. One that only sorts whole rows may put its own from kWholeRowKernels on.
enum SortKernel {
  kSortShortRows = kRadixKernels,
  kWholeRowKernels,
  kSelectLowest = kWholeRowKernels,
  kExtendThreshold
};

std::vector<Kernel> sort_kernels(int element_bytes, bool selects);

class RowSorter {
 public:
  // Where the sorted rows go: to the tensors' results, or to items in the scratch.
  enum class Output { kResults, kItems };

  RowSorter(int element_bytes, int64_t rows, int64_t length, int64_t kept, Output output);

  // A multiple of 256. Smaller sizes never need more.
  size_t scratch_bytes() const { return bytes_; }

  // The tensors have no more rows than the sorter was made for. Gives the items, or null if it writes results.
  const void* launch(const backends::SortTensors& tensors, void* scratch, Queue& queue) const;

 private:
  class Launcher;

  // Adds an array to the scratch, and gives its offset.
  size_t reserve(int64_t rows, int64_t length, int64_t element_bytes);

  Output output_;
  size_t bytes_ = 0;
  size_t items_[2] = {};
  size_t counts_ = 0;
  size_t totals_ = 0;
  size_t thresholds_ = 0;
};

}  // namespace kernelc::cuda
