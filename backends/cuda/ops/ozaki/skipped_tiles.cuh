// What is left of reconstruction when a sample has skipped the residues.
#pragma once

#include "backends/cuda/device/block.cuh"
#include "backends/cuda/ops/ozaki/arguments.hpp"
#include "backends/cuda/ops/ozaki/rejected_tiles.cuh"

namespace kernelc::cuda {

// Marks every wanted entry as rejected. A warp takes a tile.
KC_HD void reject_every_entry(const ReconstructArguments& job) {
  constexpr int kSide = RejectedTile::kSide;
  constexpr int kWarps = kBlockThreads / kWarpThreads;
  const Extent& extent = job.results.extent;
  if (blockIdx.x == 0 && threadIdx.x == 0 && job.entries_seen != nullptr) {
    const auto entries = static_cast<uint64_t>(extent.batch * job.results.triangle.entries(extent.m, extent.n));
    atomicAdd(job.entries_seen, entries);
    atomicAdd(job.entries_rejected, entries);
    atomicAdd(job.entries_skipped, entries);
  }
#pragma unroll 1
  for (int64_t item = int64_t{blockIdx.x} * kWarps + warp_index(); item < extent.tiles(kSide, kSide);
       item += int64_t{gridDim.x} * kWarps) {
    const Tile tile = rejected_tile_at(extent, item);
    const numerics::Triangle triangle = job.results.triangle.from(tile.row, tile.column);
    const int rows = places_inside(tile.row, kSide, extent.m);
    const int columns = places_inside(tile.column, kSide, extent.n);
    RejectedTile& rejected = job.rejected[item];
    uint32_t count = 0;
#pragma unroll 1
    for (int row = lane_index(); row < kSide; row += kWarpThreads) {
      const uint64_t marks = row < rows ? triangle.column_mask(row) & ~uint64_t{0} >> (kSide - columns) : 0;
      rejected.columns[row][0] = static_cast<uint32_t>(marks);
      rejected.columns[row][1] = static_cast<uint32_t>(marks >> 32);
      count += __popcll(marks);
    }
    count = __reduce_add_sync(kWholeWarp, count);
    if (lane_index() == 0) rejected.count = count;
  }
}

}  // namespace kernelc::cuda
