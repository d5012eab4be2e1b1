// How a pass of a radix sort cuts its rows among blocks. device/radix_pass.cuh has the kernels.
#pragma once

#include "backends/cuda/device/arguments.hpp"

namespace kernelc::cuda {

inline constexpr int kRadixBits = 8;
inline constexpr int kRadix = 1 << kRadixBits;
static_assert(kRadix == kBlockThreads, "each thread of a block looks after one digit");

// A block holds a tile of items in its registers.
inline constexpr int kSortItemsEach = 8;
inline constexpr int kSortTile = kSortItemsEach * kBlockThreads;

// Rows of one length, each cut into parts of whole tiles. A part is one block's work item.
struct RowParts {
  // With more parts than this, a kernel of its own sums their counts. With fewer, each block sums them for itself.
  static constexpr int kMostUnscanned = 32;

  int64_t rows;
  uint32_t length;
  uint32_t part_length;
  uint32_t parts;    // of a row
  uint32_t* counts;  // [row][digit][part]
  uint32_t* totals;  // [row][digit], if the counts are scanned

  KC_HD bool is_scanned() const { return parts > kMostUnscanned; }
};

struct CountScanArguments {
  uint32_t* counts;  // [series][length]; each becomes the sum of those before it
  uint32_t* totals;  // [series]
  int64_t series;
  int64_t length;
};

}  // namespace kernelc::cuda
