// How the blocks of a fallback share out the entries that the guard rejected.
#pragma once

#include "backends/cuda/device/block.cuh"
#include "backends/cuda/ops/ozaki/linear/arguments.hpp"
#include "backends/cuda/ops/ozaki/rejected_tiles.cuh"

namespace kernelc::cuda {

// One block's part of a tile in which something was rejected.
struct RejectedPart {
  const RejectedTile& rejected;
  Tile tile;
  int index;
  int parts;
  int rows;  // of the tile, inside the matrix
  int columns;
  bool is_whole;  // so many are rejected that the whole tile is multiplied

  KC_HD uint64_t columns_of(int row) const {
    return uint64_t{rejected.columns[row][1]} << 32 | rejected.columns[row][0];
  }

  // Calls visit(row, columns) for the calling warp's rows, with the row in the matrix and a bit for each column.
  template <class Visit>
  KC_HD void for_own_rows(const Visit& visit) const {
    const int warps = blockDim.x / kWarpThreads;
#pragma unroll 1
    for (int row = index * warps + warp_index(); row < rows; row += parts * warps) {
      visit(tile.row + row, columns_of(row));
    }
  }
};

// A tile with nothing rejected costs one load.
template <class Visit>
KC_HD void for_rejected_parts(const FallbackArguments& job, const Visit& visit) {
  const Extent& extent = job.gemm.results.extent;
  const uint64_t items = extent.tiles(RejectedTile::kSide, RejectedTile::kSide) * job.parts;
  for (uint64_t item = blockIdx.x; item < items; item += gridDim.x) {
    const RejectedTile& rejected = job.rejected[item / job.parts];
    if (rejected.count == 0) continue;
    const Tile tile = rejected_tile_at(extent, item / job.parts);
    const RejectedPart part{rejected,
                            tile,
                            static_cast<int>(item % job.parts),
                            job.parts,
                            places_inside(tile.row, RejectedTile::kSide, extent.m),
                            places_inside(tile.column, RejectedTile::kSide, extent.n),
                            rejected.count > job.most_one_by_one};
    if (job.entries_redone != nullptr && part.index == 0 && threadIdx.x == 0) {
      const numerics::Triangle triangle = job.gemm.results.triangle.from(tile.row, tile.column);
      const uint64_t redone = part.is_whole ? triangle.entries(part.rows, part.columns) : rejected.count;
      atomicAdd(job.entries_redone, redone);
    }
    visit(part);
  }
}

}  // namespace kernelc::cuda
