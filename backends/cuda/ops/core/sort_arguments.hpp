// The arguments of the kernels of `sort` and `scatter_into`.
#pragma once

#include "backends/common/ops/core/sort_arguments.hpp"
#include "backends/cuda/device/radix_arguments.hpp"

namespace kernelc::cuda {

// What a radix select has learned of the last key that a row keeps.
struct KeyThreshold {
  uint64_t prefix;  // its leading digits
  uint64_t below;   // how many keys have a lower prefix
};

struct SortArguments {
  // What a radix pass takes as an item's digit.
  enum class Digit {
    kOfKey,            // the key's digit at `shift`
    kWithinPrefix,     // the same, but only of keys that have the threshold's prefix
    kAgainstThreshold  // with no shift: 0 below the threshold and 1 at it. Greater keys are dropped
  };

  backends::SortTensors tensors;
  RowParts cut;
  // Rows of items. If `from` is null a kernel reads x, and if `to` is null it writes the results.
  const void* from;
  void* to;
  uint32_t to_length;
  // The powers of two to which a sorting network pads a row, and the part of it that is kept.
  int32_t network_length;
  int32_t network_kept;
  int32_t shift;
  Digit digit;
  KeyThreshold* thresholds;  // [row]
};

struct ScatterIntoArguments {
  // With no more indices than this in a row, each thread compares them all, and nothing is sorted.
  static constexpr int kMostUnsorted = 32;

  backends::ScatterTensors tensors;
  const void* sorted;  // [row][length] items, whose keys are the indices
  void* group_sums;    // [row][window][column], where a window is kScatterGroup sorted items
  int64_t windows;
  // A thread takes a run of columns. So many cover the last axis of the columns, and so many all columns.
  int64_t runs_across;
  int64_t runs;
  uint64_t* bad_index;
};

}  // namespace kernelc::cuda
