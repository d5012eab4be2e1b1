// The order of tile_order.cuh for a product whose sizes the host knows. Tensor cores wait while their warps find
// the next tile, and four divisions would take as long as an epilogue.
#pragma once

#include "backends/cuda/device/divider.hpp"
#include "backends/cuda/device/layouts.hpp"

namespace kernelc::cuda {

inline constexpr int kProductBand = 16;

// Its sizes and places count tiles, of which there are from 1 to 2^31 - 1.
struct TileOrder {
  struct Place {
    uint32_t matrix;
    uint32_t row;
    uint32_t column;
  };

  Divider in_batch;
  Divider in_matrix;
  Divider in_band;
  Divider last_height;
  uint32_t last_band;

  KC_HD static TileOrder of(const Extent& tiles) {
    const int64_t last = (tiles.m - 1) / kProductBand;
    return {Divider::by(tiles.tiles(1, 1)), Divider::by(tiles.m * tiles.n),
            Divider::by(numerics::lesser<int64_t>(tiles.m, kProductBand) * tiles.n),
            Divider::by(tiles.m - last * kProductBand), static_cast<uint32_t>(last)};
  }

  KC_HD Place operator[](uint32_t index) const {
    const uint32_t band = index % in_matrix / in_band;
    const uint32_t rest = index % in_matrix % in_band;
    const uint32_t column = band == last_band ? rest / last_height : rest / kProductBand;
    const uint32_t height = band == last_band ? last_height.value : kProductBand;
    return {index / in_matrix, band * kProductBand + rest - column * height, column};
  }
};

}  // namespace kernelc::cuda
