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

template <int Rows, int Columns>
class MatmulPasses {
 public:
  KC_HD explicit MatmulPasses(const MatmulWork& work) : work_(work), tiles_(work.tiled.tiles(Rows, Columns)) {}

  KC_HD uint32_t count() const { return tiles_ * work_.split.parts; }

  // Tiles go down bands of even height, so the blocks of a pair get the same columns.
  KC_HD MatmulPass operator[](uint32_t item) const {
    const Tile tile = tile_at<Rows, Columns, kProductBand, uint32_t>(work_.tiled, item % tiles_);
    const auto part = static_cast<int>(item / tiles_);
    const int first = part * work_.split.part_terms;
    return {tile,
            places_inside(tile.row, Rows, work_.extent.m),
            places_inside(tile.column, Columns, work_.extent.n),
            part,
            first,
            numerics::lesser(work_.split.part_terms, work_.operands.size_k - first)};
  }

 private:
  const MatmulWork& work_;
  uint32_t tiles_;
};

}  // namespace kernelc::cuda
