#include "backends/cuda/host/tiling.hpp"

#include <fmt/format.h>

namespace kernelc::cuda {

Tiling::Tiling(int tile_rows, int tile_columns, const Extent& extent, int64_t products,
               int64_t device_multiprocessors, int tile_blocks)
    : rows(tile_rows),
      columns(tile_columns),
      blocks(tile_blocks),
      tiles(products * extent.tiles(rows, columns)),
      multiprocessors(device_multiprocessors),
      waves(divide_up(tiles, multiprocessors / blocks)),
      entries(static_cast<double>(products * extent.batch * extent.m * extent.n)) {}

plugin::Variant Tiling::variant(int32_t kernel) const {
  const double room = static_cast<double>(waves * multiprocessors) * rows * columns / blocks;
  return {kernel, fmt::format("{}x{}", rows, columns),
          fmt::format("{} tiles in {} {} on {} multiprocessors, {:.0f}% occupied; the busiest loads {} rows", tiles,
                      waves, waves == 1 ? "wave" : "waves", multiprocessors, waves == 0 ? 0 : 100 * entries / room,
                      busiest_load())};
}

}  // namespace kernelc::cuda
