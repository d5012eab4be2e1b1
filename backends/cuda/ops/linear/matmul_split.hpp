// Into how many parts a product's k is split, and the scratch that this takes: counters, and then each part's sums.
#pragma once

#include <algorithm>

#include "backends/cuda/host/arrival_counter.hpp"
#include "backends/cuda/ops/linear/matmul_operand.hpp"

namespace kernelc::cuda {

class MatmulSplit {
 public:
  explicit MatmulSplit(const Extent& extent)
      : extent_(extent),
        lines_(extent.batch * extent.m),
        row_cells_(divide_up(extent.n, SplitTerms::kCellColumns)),
        row_bytes_(round_up(extent.n, kRunColumns) * int64_t{sizeof(float)}) {}

  // It is enough on any device.
  int64_t room(int64_t size_k) const {
    const int64_t parts = most_parts(size_k);
    if (parts == 1) return 0;
    return round_up(std::min(counter_bytes() + parts * lines_ * row_bytes_, kMostBytes), kScratchAlignment);
  }

  // The parts that give each of `blocks` a tile of that shape.
  SplitTerms terms(int64_t size_k, int tile_rows, int tile_columns, int64_t blocks) const {
    size_k = std::max<int64_t>(size_k, 1);
    const int64_t tiles = std::max<int64_t>(extent_.tiles(tile_rows, tile_columns), 1);
    const int64_t fitting = (kMostBytes - counter_bytes()) / std::max<int64_t>(lines_ * row_bytes_, 1);
    const int64_t parts = std::min({blocks / tiles, most_parts(size_k), fitting});
    const int64_t part_terms = round_up(divide_up(size_k, std::max<int64_t>(parts, 1)), SplitTerms::kUnit);
    return {static_cast<int32_t>(divide_up(size_k, part_terms)), static_cast<int32_t>(part_terms)};
  }

  void attach(SplitTerms& split, uint8_t* memory) const {
    split.arrivals = arrival_counters_at(memory);
    split.partials = memory + counter_bytes();
    split.row_cells = row_cells_;
    split.row_stride = row_bytes_ / SplitTerms::kStrideBytes;
    split.part_stride = lines_ * split.row_stride;
  }

 private:
  // A shorter part would save less than it costs to add the parts.
  static constexpr int64_t kLeastPartTerms = 512;
  static constexpr int64_t kMostParts = 32;
  static_assert(kMostParts <= ArrivalCounters::kMostArrivals);
  static constexpr int64_t kMostBytes = 12 << 20;

  static int64_t most_parts(int64_t size_k) { return std::clamp<int64_t>(size_k / kLeastPartTerms, 1, kMostParts); }

  int64_t counter_bytes() const {
    return round_up(lines_ * row_cells_ * int64_t{sizeof(uint64_t)}, kScratchAlignment);
  }

  Extent extent_;
  int64_t lines_;
  int64_t row_cells_;
  int64_t row_bytes_;
};

}  // namespace kernelc::cuda
