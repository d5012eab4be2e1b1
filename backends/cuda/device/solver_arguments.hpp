// The arguments of the kernels for stencils, reductions, and sparse and thin products, and their tiles.
#pragma once

#include "backends/cuda/ops/sparse/arguments.hpp"
#include "numerics/exact/long_accumulator.hpp"

namespace kernelc::cuda {

// Where an emulated kernel counts. All are null if nothing is counted.
struct EmulationCounters {
  uint64_t* products;
  uint64_t* sums;
  uint64_t* rejected;
};

struct LongAccumulator {
  int64_t digits[numerics::kAccumulatorDigits];
  uint64_t specials;
};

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

struct ThinArguments {
  static constexpr int kBlockRows = 16 * kBlockThreads / kWarpThreads;
  // The terms of b that a block holds at a time.
  static constexpr int kSegmentK = 256;

  backends::ExprArguments epilogue;
  backends::Strided a;
  backends::Strided b;
  backends::Strided c;
  numerics::Epilogue update;
  int64_t batch;
  int64_t rows;
  int64_t terms;
  int64_t part_terms;  // a whole number of segments
  int32_t parts;
  int32_t vectors;
  double* partials;  // [part][batch][row][vector], if there are several parts
  EmulationCounters counters;
};

struct SpmvArguments {
  // A lane takes this many entries at a time.
  static constexpr int kLaneEntries = 4;

  backends::ExprArguments epilogue;
  backends::Strided values;
  backends::Strided x;
  const sparse::Header* format;
  void* partials;  // [vector][piece of a hub]
  int32_t heads;
  int32_t features;
  int32_t lane_bits;  // 2^this lanes share a piece that is not long
  EmulationCounters counters;
};

// A result's terms are counted in runs, which lie along the fastest reduced axis.
struct ReduceArguments {
  backends::ExprArguments prologue;  // over the kept axes, and then the others
  backends::ExprArguments epilogue;
  backends::Strided factor;
  int64_t kept[backends::kAxes];
  int64_t reduced[backends::kAxes];
  int64_t results;
  int64_t runs;
  int64_t line_runs;
  int64_t part_runs;
  int32_t parts;
  int32_t depth;   // this many threads share a part of a result
  bool is_across;  // whether neighbouring threads have different results
  void* partials;  // [part][result], or for exact sums a zeroed LongAccumulator for each result
};

}  // namespace kernelc::cuda
