// How the result of a product is cut into blocks for threads.
#pragma once

#include "backends/cpu/core/step.hpp"

namespace kernelc::cpu {

// All of a native product's scratch. It has no other workspace, and the smallest is 64 MiB.
inline constexpr int64_t kProductBudget = int64_t{48} << 20;

struct BlockSide {
  int64_t most;  // whole units
  int64_t unit;
};

// The grid that the busiest thread finishes soonest. `lanes` is the entries in a vector.
inline Grid soonest_grid(const Shape& shape, int64_t threads, BlockSide height, BlockSide width, int64_t lanes) {
  // Packing a row of an operand takes about as long as multiplying it by this many vectors.
  constexpr int64_t kPackingVectors = 4;
  const auto time = [&](const Grid& grid) {
    const int64_t packing = kPackingVectors * lanes * (grid.height() + grid.width());
    return divide_up(grid.count(), threads) * (grid.height() * grid.width() + packing);
  };
  const int64_t least_down = divide_up(shape.rows, height.most);
  const int64_t least_across = divide_up(shape.columns, width.most);
  const auto grid_of = [&](int64_t down, int64_t across) {
    return Grid(shape, even_block(shape.rows, down, height.unit), even_block(shape.columns, across, width.unit));
  };
  Grid best = grid_of(least_down, least_across);
  for (int64_t more_down = 0; more_down < threads; ++more_down) {
    for (int64_t more_across = 0; (more_down + 1) * more_across < threads; ++more_across) {
      const Grid grid = grid_of(least_down + more_down, least_across + more_across);
      if (time(grid) < time(best)) best = grid;
    }
  }
  return best;
}

// A long sum for a small result is split into about this many tasks, whose partial sums are then added in order.
// It is the same on every machine, so that the bits don't depend on the threads.
inline constexpr int64_t kSplitTasks = 64;

inline int64_t count_splits(int64_t tasks, int64_t size_k, int64_t least_k) {
  return greater<int64_t>(lesser(kSplitTasks / tasks, size_k / least_k), 1);
}

}  // namespace kernelc::cpu
