// The work list of a dense `matmul`. The loops and the epilogue see only its passes.
#pragma once

#include "backends/cuda/kernels/matmul_arguments.hpp"
#include "backends/cuda/kernels/tile_order.cuh"

namespace kernelc::cuda {

// One part of k for one tile.
struct MatmulPass {
  Tile tile;
  int rows;  // of the tile that lie inside the matrix
  int columns;
  int part;
  int first_term;
  int terms;  // 0 only if k is
};

// Visits this block's passes.
template <int Rows, int Columns, class Visit>
KC_HD void for_each_matmul_pass(const MatmulWork& work, const Visit& visit) {
  const SplitTerms& split = work.split;
  const auto tiles = static_cast<uint32_t>(work.extent.tiles(Rows, Columns));
#pragma unroll 1
  for (uint32_t item = blockIdx.x; item < tiles * split.parts; item += gridDim.x) {
    const Tile tile = tile_at<Rows, Columns, kProductBand, uint32_t>(work.extent, item % tiles);
    const auto part = static_cast<int>(item / tiles);
    const int first = part * split.part_terms;
    visit(MatmulPass{tile, places_inside(tile.row, Rows, work.extent.m),
                     places_inside(tile.column, Columns, work.extent.n), part, first,
                     numerics::lesser(split.part_terms, work.factors.terms - first)});
  }
}

}  // namespace kernelc::cuda
