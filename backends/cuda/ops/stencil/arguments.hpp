// What host and kernel must agree on for `stencil`.
#pragma once

#include "backends/common/fusion/expr_arguments.hpp"
#include "backends/cuda/device/emulation_arguments.hpp"

namespace kernelc::cuda {

// A block's share of a plane of the grid, and the planes of u that it keeps in shared memory.
struct StencilTile {
  static constexpr int kThreadPoints = 4;
  static constexpr int kPlanesAhead = 2;

  bool is_flat;   // whether a plane is one row
  int before[3];  // how far the taps reach each way
  int after[3];

  KC_HD constexpr int rows() const { return is_flat ? 1 : 16; }
  KC_HD constexpr int columns() const { return kBlockThreads * kThreadPoints / rows(); }
  KC_HD constexpr int64_t reach(int axis) const { return int64_t{before[axis]} + after[axis]; }
  KC_HD constexpr int64_t pitch() const { return columns() + reach(2); }
  KC_HD constexpr int64_t plane_points() const { return (rows() + reach(1)) * pitch(); }
  KC_HD constexpr int64_t planes() const { return reach(0) + 1 + kPlanesAhead; }

  // 0 if the taps reach too far, and are read from global memory.
  KC_HD constexpr int shared_bytes(int element_bytes) const {
    constexpr int64_t kMostPoints = 4096;
    constexpr int64_t kMostBytes = int64_t{96} * 1024;
    if (reach(1) > kMostPoints || plane_points() > kMostPoints) return 0;
    const int64_t bytes = planes() * plane_points() * element_bytes;
    return bytes > kMostBytes ? 0 : static_cast<int>(bytes);
  }
};

struct StencilArguments {
  backends::ExprArguments epilogue;
  backends::Strided u;
  int64_t sizes[3];
  int64_t tiles[3];
  int64_t depth;  // the planes of a tile
  EmulationCounters counters;
};

}  // namespace kernelc::cuda
