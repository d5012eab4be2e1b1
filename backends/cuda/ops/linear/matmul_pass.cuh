// The work list of a dense `matmul`. The loops and the epilogue see only its passes.
#pragma once

#include "backends/cuda/device/mainloop/tile_order.cuh"
#include "backends/cuda/ops/linear/matmul_arguments.hpp"

namespace kernelc::cuda {

// One part of k for one tile.
struct MatmulPass {
  Tile tile;
  int rows;  // of the tile that lie inside the matrix; the second block of a pair may have none
  int columns;
  int part;
  int first_term;
  int size_k;  // 0 only if k is
};

template <int Rows>
class MatmulPasses {
 public:
  KC_HD explicit MatmulPasses(const MatmulWork& work) : work_(work) {}

  KC_HD uint32_t count() const { return work_.order.in_batch.value * work_.split.parts; }

  // Tiles go down bands of even height, so the blocks of a pair get the same columns.
  KC_HD MatmulPass operator[](uint32_t item) const {
    const TileOrder::Place place = work_.order[item % work_.order.in_batch];
    const int width = work_.operands.tile_columns;
    const Tile tile{place.matrix, int64_t{place.row} * Rows, int64_t{place.column} * width};
    const auto part = static_cast<int>(item / work_.order.in_batch);
    const int first = part * work_.split.part_terms;
    return {tile,
            places_inside(tile.row, Rows, work_.extent.m),
            places_inside(tile.column, width, work_.extent.n),
            part,
            first,
            numerics::lesser(work_.split.part_terms, work_.operands.size_k - first)};
  }

 private:
  const MatmulWork& work_;
};

}  // namespace kernelc::cuda
