// What host and kernels must agree on for the epilogue of aligned tiles.
#pragma once

#include "backends/cuda/device/mainloop/tma_arguments.hpp"

namespace kernelc::cuda {

// The part of its sums that a warp finishes and stores at a time.
struct Subtile {
  static constexpr int kRows = 16;
  static constexpr int kColumns = 32;
  static constexpr int kThreadValues = kRows * kColumns / kWarpThreads;
  static constexpr int kMostResults = 4;
};

// How a fused expression is evaluated in subtiles. A warp holds the operands of `Depth` at once, and with 0 the
// expression has no such path. `RowBytes` is the longest row that it stores at a time.
template <int Depth = 0, bool Unrolled = false, bool Divides = false, int RowBytes = 0, int LoadRegisters = 0>
struct SubtileSchedule {
  static constexpr int kDepth = Depth;
  static constexpr bool kUnrolled = Unrolled;
  static constexpr bool kDivides = Divides;
  static constexpr int kRowBytes = RowBytes;
  static constexpr int kLoadRegisters = LoadRegisters;  // for one subtile
};

struct SubtileArguments {
  // Of each tensor that the expression stores, in the order of their slots, and then of a scaled output's data.
  TensorMap maps[Subtile::kMostResults];
  bool is_aligned;  // whether the launch's tensors suit subtiles
};

}  // namespace kernelc::cuda
