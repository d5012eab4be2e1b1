// What kernels' arguments are made of, and the block shapes that host and kernel must agree on. Each kernel has one
// argument, whose struct lies beside it in ops/.
//
// Every kernel has a one-dimensional grid and strides over its work items, so a grid of any size does all the work.
// Only those that Queue::start_whole starts need a block for each item.
#pragma once

#include "backends/cuda/device/layouts.hpp"
#include "numerics/functions/triangle.hpp"

namespace kernelc::cuda {

inline constexpr int kWarpThreads = 32;
inline constexpr int kBlockThreads = 256;  // of every kernel that says nothing else

// A main loop takes this much of each row at a time.
inline constexpr int kStepBytes = 64;

// A block's tile of a product, each warp's part of it, and the steps of k that shared memory holds. Where
// a's elements are wider than b's, a step has `PanelsOfA` times as many of its bytes.
template <int Rows, int Columns, int WarpRows, int WarpColumns, int Stages, int PanelsOfA = 1>
struct TileShape {
  static constexpr int kRows = Rows;
  static constexpr int kColumns = Columns;
  static constexpr int kWarpRows = WarpRows;
  static constexpr int kWarpColumns = WarpColumns;
  static constexpr int kStages = Stages;

  static constexpr int kThreads = kWarpThreads * (Rows / WarpRows) * (Columns / WarpColumns);
  static constexpr int kBytesOfA = PanelsOfA * Rows * kStepBytes;
  static constexpr int kStageBytes = kBytesOfA + Columns * kStepBytes;
  static constexpr int kSharedBytes = Stages * kStageBytes;
  static_assert(kSharedBytes <= 99 * 1024, "the most that a block gets on sm_86, sm_89 and sm_120");
};

using DigitTile = TileShape<128, 256, 64, 64, 4>;
// FP8 needs registers for a second set of sums.
using E4m3Tile = TileShape<128, 128, 64, 32, 5>;

// Where a product goes, and what is done to it on the way.
struct Results {
  Extent extent;
  Matrices out;
  Matrices c;
  numerics::Epilogue epilogue;
  numerics::Triangle triangle{};  // a kernel writes nothing outside it

  // `part` is 1 for the imaginary part of a complex entry.
  KC_HD void write(int64_t matrix, int64_t row, int64_t column, double product, int part = 0) const {
    out.at(matrix, row, column)[part] =
        epilogue.apply(product, epilogue.has_c ? c.at(matrix, row, column)[part] : 0.0);
  }
};

}  // namespace kernelc::cuda
