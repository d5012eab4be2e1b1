// What host and kernels must agree on for `grouped_matmul`.
#pragma once

#include "backends/cuda/ops/linear/matmul_arguments.hpp"

namespace kernelc::cuda {

// Rows of one group that one block multiplies. Its places are within the launch's panels.
struct alignas(16) RowTile {
  static constexpr int32_t kNoGroup = -1;

  int32_t group;
  int32_t row;
  int32_t rows;
};

// The list that turns offsets into work.
struct RowTiles {
  uint32_t* count;
  RowTile* tiles;
};

struct ListTilesArguments {
  const int32_t* offsets;
  int64_t offset_stride;
  uint64_t* bad_offset;
  RowTiles list;
  int32_t groups;
  int32_t rows;
  int32_t first_group;  // of the panels
  int32_t end_group;
  int32_t first_row;
  int32_t end_row;
  int32_t tile_rows;
  int32_t cluster_blocks;  // a group has a multiple of this many tiles
};

struct GroupedArguments {
  MatmulArguments product;  // a has one matrix, and k is not split
  TensorMap gate_map;
  GemmOperand gate;
  backends::Strided bias;
  backends::Strided gate_bias;
  RowTiles list;
  int32_t column_tiles;
  float* gate_sums;  // a tile for each block, if the gate has a pass of its own
};

}  // namespace kernelc::cuda
