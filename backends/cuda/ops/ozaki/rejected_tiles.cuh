// The order of the tiles in which rejected entries are listed.
#pragma once

#include "backends/cuda/device/mainloop/tile_order.cuh"
#include "backends/cuda/ops/ozaki/layouts.hpp"

namespace kernelc::cuda {

// The tile that RejectedTile number `index` describes. Memory holds fewer than 2^32 of them.
KC_HD Tile rejected_tile_at(const Extent& extent, uint64_t index) {
  return tile_at<RejectedTile::kSide, RejectedTile::kSide, 1, uint32_t>(extent, index);
}

}  // namespace kernelc::cuda
