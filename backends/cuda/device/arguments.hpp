// Each kernel's one argument, and the block shapes that host and kernel must agree on.
//
// Every kernel has a one-dimensional grid and strides over its work items, so a grid of any size does all the work.
// Only those that Queue::start_whole starts need a block for each item.
#pragma once

#include "backends/cuda/device/layouts.hpp"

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
struct LargeF64Tile : TileShape<128, 128, 64, 32, 4> {};
struct SmallF64Tile : TileShape<RejectedTile::kSide, RejectedTile::kSide, 32, 32, 4> {};

// Where a product goes, and what is done to it on the way.
struct Results {
  Extent extent;
  Matrices out;
  Matrices c;
  numerics::Epilogue epilogue;

  KC_HD void write(int64_t matrix, int64_t row, int64_t column, double product) const {
    *out.at(matrix, row, column) = epilogue.apply(product, epilogue.has_c ? *c.at(matrix, row, column) : 0.0);
  }
};

struct CopyArguments {
  static constexpr int kMaxRank = 8;
  struct Axis {
    int64_t size;
    int64_t from_bytes;
    int64_t to_bytes;
  };

  const uint8_t* from;
  uint8_t* to;
  int64_t elements;
  int32_t element_bytes;
  int32_t rank;
  Axis axes[kMaxRank];  // fastest first
};

struct GemmArguments {
  Matrices a;
  Matrices b;
  int64_t size_k;
  Results results;
};

struct SummarizeArguments {
  Matrices x;
  int64_t batch;
  int64_t rows;
  int64_t size_k;
  int64_t parts;                    // into which each row is cut
  int64_t part_terms;               // a multiple of kHeadTerms
  int32_t row_threads;              // 32 if a warp runs along a row, 8 if it runs across rows
  numerics::RowSummary* summaries;  // [part][batch][row]
};

struct MergeArguments {
  const numerics::RowSummary* partial;
  int64_t rows;  // of the whole batch
  int64_t parts;
  numerics::RowSummary* summaries;
};

// The threads of a block that serve each operand while scaling.
inline constexpr int kSideThreads = kBlockThreads / 2;

struct ScaleArguments {
  struct Side {
    const numerics::RowSummary* summaries;
    numerics::RowScale* scales;
    int64_t rows;  // of the whole batch
  };

  const SchemeTables* tables;
  Side a;
  Side b;
  int64_t size_k;
  numerics::Demand* demands;  // [part][side]
  int32_t parts;              // at most kSideThreads
  numerics::Choice* choice;
  uint64_t* most_products;  // both counters, or neither, may be null
  uint64_t* most_moduli;
};

struct SplitArguments {
  static constexpr int kTileRows = 16;
  static constexpr int kTileK = 128;

  const SchemeTables* tables;
  const numerics::Choice* choice;
  const numerics::RowScale* scales;
  Matrices x;
  int64_t first_term;
  int64_t size_k;
  DigitPlanes digits;

  KC_HD Extent extent() const { return {digits.batch, digits.rows, size_k}; }
};

struct ProductArguments {
  const SchemeTables* tables;
  const numerics::Choice* choice;
  DigitPlanes a;
  DigitPlanes b;
  int64_t first_term;
  int32_t size_k;
  int32_t exact_terms;  // after this many, the sums are reduced; a whole number of steps
  ResidueSlots residues;

  KC_HD Extent extent() const { return {a.batch, a.rows, b.rows}; }
};

struct ReconstructArguments {
  const SchemeTables* tables;
  const numerics::Choice* choice;
  const numerics::RowScale* scales_a;
  const numerics::RowScale* scales_b;
  int64_t size_k;
  ResidueSlots residues;
  Results results;
  RejectedTile* rejected;
  uint64_t* entries_seen;  // both counters, or neither, may be null
  uint64_t* entries_rejected;
};

struct FallbackArguments {
  GemmArguments gemm;
  const RejectedTile* rejected;
  const numerics::RowScale* scales_a;  // null unless the contract rounds the operands
  const numerics::RowScale* scales_b;
  int32_t parts;             // the blocks that share a tile's rows
  uint32_t most_one_by_one;  // with more rejected entries, a native tile is multiplied whole
};

}  // namespace kernelc::cuda
