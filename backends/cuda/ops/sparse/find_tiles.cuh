// Covers each tile row's slots with dense tiles, where few enough of them do.
#pragma once

#include "backends/cuda/ops/sparse/warp.cuh"

namespace kernelc::cuda::sparse {

// A block goes along a tile row from left to right, with a warp for each window.
class TileRowWalk {
 public:
  static_assert(kBlockThreads == kDenseWindows * kWarpThreads);

  KC_HD TileRowWalk(const DenseTileArguments& job, const Range& window) : job_(job), left_(window) {}

  // Returns the number of tiles, or 0 if there would be more than `most`, or a parallel edge, which a bit can't
  // count.
  KC_HD uint32_t count(uint32_t most) {
    uint32_t tiles = 0;
    bool parallel = false;
#pragma unroll 1
    for (int32_t column; (column = next_column()) != kEnd && tiles <= most; ++tiles) {
      take(column, [&](uint32_t slot) {
        parallel |= slot + 1 < left_.end && job_.slots[slot + 1].column == job_.slots[slot].column;
      });
    }
    return __syncthreads_or(parallel || tiles > most ? 1 : 0) != 0 ? 0 : tiles;
  }

  KC_HD void write(const Range& tiles) {
    __shared__ uint32_t rows_of_windows[kDenseWindows][kDenseColumns];
    const int window = threadIdx.x / kWarpThreads;
    const int lane = lane_index();
    uint32_t (&rows)[kDenseColumns] = rows_of_windows[window];
#pragma unroll 1
    for (uint32_t tile = tiles.begin; tile < tiles.end; ++tile) {
      rows[lane] = rows[lane + kWarpThreads] = 0;
      const int32_t column = next_column();
      if (threadIdx.x == 0) job_.layout.columns.in(job_.format)[tile] = column;
      take(column, [&](uint32_t slot) { rows[job_.slots[slot].column - column] = job_.slots[slot].rows; });
      __syncwarp();
#pragma unroll 1
      for (int part = 0; part < TileMap::kParts; ++part) {
        uint32_t bits = 0;
#pragma unroll
        for (int i = 0; i < 16; ++i) {
          const uint32_t of_column = rows[part * TileMap::kPartColumns + i / 4 * 8 + lane % 4 * 2 + i % 2];
          bits |= (of_column >> (lane / 4 + i % 4 / 2 * 8) & 1) << i;
        }
        job_.layout.maps.in(job_.format)[tile].parts[part][window / 2 * kWarpThreads + lane].windows[window % 2] =
            bits;
      }
      __syncwarp();
    }
  }

 private:
  static constexpr int32_t kEnd = 0x7FFFFFFF;

  struct Leftmost {
    int32_t column;

    KC_HD void merge(const Leftmost& other) { column = lesser(column, other.column); }
  };

  // The first that any window has left. The whole block must call it.
  KC_HD int32_t next_column() const {
    const Leftmost own{left_.begin < left_.end ? job_.slots[left_.begin].column : kEnd};
    return merge_in_groups(own, kDenseWindows, kWarpThreads).column;
  }

  // Calls visit(slot) for this lane's share of the window's slots in the tile that starts at `column`.
  template <class Visit>
  KC_HD void take(int32_t column, const Visit& visit) {
    uint32_t taken = 0;
#pragma unroll
    for (int i = 0; i < kDenseColumns; i += kWarpThreads) {
      const uint32_t slot = left_.begin + i + lane_index();
      const bool inside = slot < left_.end && job_.slots[slot].column - column < kDenseColumns;
      if (inside) visit(slot);
      taken += __popc(__ballot_sync(kWholeWarp, inside));
    }
    left_.begin += taken;
  }

  const DenseTileArguments& job_;
  Range left_;
};

struct TileRowSize {
  uint32_t slots;
  uint32_t entries;

  KC_HD static TileRowSize of(const DenseTileArguments& job, const Range& window) {
    if (window.begin == window.end) return {};
    const uint32_t last = window.end - 1;
    return {window.end - window.begin,
            job.first_entries[last] + __popc(job.slots[last].rows) - job.first_entries[window.begin]};
  }

  KC_HD void merge(const TileRowSize& other) {
    slots += other.slots;
    entries += other.entries;
  }

  KC_HD uint32_t most_tiles() const {
    // One block goes through them all, so a longer row is left to the windows, which are cut into pieces.
    constexpr uint32_t kLongest = 2048;
    return lesser(lesser(slots / kLeastDenseSlots, entries / kLeastDenseEntries), uint32_t{kLongest});
  }
};

// An atomic hands out the tiles' places, so tile rows lie in any order. No result depends on that.
__global__ void __launch_bounds__(kBlockThreads) find_tiles(const DenseTileArguments job) {
  await_prior_grids();
  __shared__ uint32_t first_tile;
  DenseTiles& published = job.format->tiles;
  if (blockIdx.x == 0 && threadIdx.x == 0) {
    published.rows = job.layout.rows;
    published.columns = job.layout.columns;
    published.maps = job.layout.maps;
  }
#pragma unroll 1
  for (int64_t row = blockIdx.x; row * kDenseWindows < job.windows; row += gridDim.x) {
    const int64_t index = row * kDenseWindows + warp_index();
    const Range window = index < job.windows ? job.ranges[index] : Range{};
    const uint32_t most = merge_in_groups(TileRowSize::of(job, window), kDenseWindows, kWarpThreads).most_tiles();
    const uint32_t count = TileRowWalk(job, window).count(most);
    if (threadIdx.x == 0) first_tile = atomicAdd(&published.count, count);
    __syncthreads();
    const Range tiles{first_tile, first_tile + count};
    if (threadIdx.x == 0) job.layout.rows.in(job.format)[row] = tiles;
    TileRowWalk(job, window).write(tiles);
  }
}

}  // namespace kernelc::cuda::sparse
