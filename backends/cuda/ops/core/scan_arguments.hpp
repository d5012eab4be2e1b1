// The arguments of the kernels of `scan`.
#pragma once

#include "backends/common/fusion/expr_arguments.hpp"
#include "backends/cuda/device/arguments.hpp"

namespace kernelc::cuda {

// A line is the terms that one scan runs over. A block takes a tile at a time: 2^step_shift steps along each of
// some neighbouring lines. It follows those lines through one part of their tiles.
struct ScanArguments {
  // Each thread scans this many bytes of a tile, and moves them to and from tensors in this many runs.
  static constexpr int kThreadBytes = 64;
  static constexpr int kLayers = 4;

  // Over the lines' axes and then the scanned one. If `is_across`, the last two have changed places.
  backends::ExprArguments prologue;
  backends::ExprArguments epilogue;
  // The scanned axis is last. If `is_across`, the size before it is rounded up to whole runs.
  int64_t sizes[backends::kAxes];
  int64_t last_lines;  // that size as it really is
  int64_t lines;       // the product of all sizes but the last
  int64_t items;
  int64_t tiles;  // along a line
  int64_t part_tiles;
  int32_t parts;
  int32_t step_shift;
  bool is_across;    // whether runs lie across the lines, and not along one
  bool only_totals;  // whether this is the first pass, which finds each part's total and writes no tensor
  void* partials;    // [line][part]: the totals, and then what comes before each part
};

}  // namespace kernelc::cuda
