// What host and kernels must agree on for `matmul`.
#pragma once

#include "backends/common/fusion/expr_arguments.hpp"
#include "backends/cuda/device/arrival_counter.hpp"
#include "backends/cuda/device/epilogue/subtile.hpp"
#include "backends/cuda/device/mainloop/tile_order.hpp"

namespace kernelc::cuda {

// An epilogue's thread takes this many neighbouring columns at a time.
inline constexpr int kRunColumns = 8;
// The shared memory through which a warp turns its fragments into such runs.
inline constexpr int kWarpStagingBytes = 2048;
inline constexpr int kStagingBytes = 8 * kWarpStagingBytes;

// The generated traits of a product add its fused expression as Epilogue, its Tail and its Subtiles.
template <class A, class B>
struct MatmulTraits : ProductForm<A, B> {
  // Only a grouped product has a bias of its own, or a gate.
  static constexpr bool kGatePass = false;
  static constexpr bool kHasBias = false;
  using Bias = float;

  // Where the general epilogue finds an entry of the product in the fused expression's tensors.
  template <class Job>
  KC_HD static backends::Place<3> place_of(const Job& /*job*/, const backends::Place<3>& entry) {
    return entry;
  }
};

// How k is shared out among blocks. Each stores its partial sums, and the last to arrive adds them in order.
struct SplitTerms {
  // A part is a multiple of this, and so of every step and every block of scales.
  static constexpr int kUnit = 128;
  // The sums of two warps never start within this many columns of one row.
  static constexpr int kCellColumns = 32;
  static constexpr int kStrideBytes = 16;  // the unit of the strides

  int32_t parts;
  int32_t part_terms;
  ArrivalCounters arrivals;  // [matrix][row][cell]
  void* partials;            // f32 [part][matrix][row][column], with rows padded to whole runs
  uint32_t row_cells;
  uint32_t row_stride;
  uint32_t part_stride;

  // `line` counts the rows of all matrices.
  KC_HD uint32_t cell_at(uint32_t line, uint32_t column) const { return line * row_cells + column / kCellColumns; }
};

// One launch's share of the result: all of it, unless an operand is packed in panels.
struct MatmulWork {
  GemmOperands operands;
  Extent extent;
  TileOrder order;  // with rows for whole pairs of tiles, if blocks work in pairs
  int64_t first_matrix;
  int64_t first_row;
  int64_t first_column;
  SplitTerms split;
};

struct MatmulArguments {
  TmaOperands maps;  // for the loops that TMA feeds
  SubtileArguments subtiles;
  MatmulWork work;
  backends::ExprArguments epilogue;
  backends::Strided data;  // of a scaled output
  backends::Strided scales;
};

// The mma.sync loop keeps an f32 scale for each row of both operands and each half of a step, for one step more
// than it has stages.
KC_HD constexpr int mma_scale_bytes(int rows, int columns) { return 2 * (rows + columns) * 4; }

// The FMA loop holds its operands as [term][row].
struct FmaShape {
  static constexpr int kColumns = 128;
  static constexpr int kStepK = 16;
  static constexpr int kStages = 3;

  int rows;

  // The padding puts neighbouring terms on different banks.
  KC_HD static constexpr int pitch(int operand_rows) { return (operand_rows + 4) * 4; }
  KC_HD constexpr int stage_bytes() const { return kStepK * (pitch(rows) + pitch(kColumns)); }
  KC_HD constexpr int shared_bytes() const { return kStages * stage_bytes(); }
};

// Copies matrices of 1 or 2 bytes an element, so that each row is contiguous and padded with zeros.
struct PackArguments {
  static constexpr int kChunkBytes = 16;

  ByteMatrices from;
  uint8_t* to;
  int64_t matrices;
  int64_t rows;
  int32_t size_k;
  int32_t element_bytes;
  int32_t row_chunks;
  bool rows_are_closer;
};

}  // namespace kernelc::cuda
