// How a choice of tile spreads a product over the device, and how that is put to a person.
#pragma once

#include <kernelc/plugin.hpp>

#include "backends/cuda/device/layouts.hpp"
#include "numerics/functions/triangle.hpp"

namespace kernelc::cuda {

// A rectangle of as many rows and entries as the triangle has, which stands for it when tiles are compared.
inline Extent rectangle_for(const numerics::Triangle& triangle, const Extent& extent) {
  return {extent.batch, extent.m,
          extent.m == 0 ? extent.n : divide_up(triangle.entries(extent.m, extent.n), extent.m)};
}

struct Tiling {
  // `products` of that extent are made in one launch. A tile takes a cluster of `tile_blocks`.
  Tiling(int tile_rows, int tile_columns, const Extent& extent, int64_t products, int64_t device_multiprocessors,
         int tile_blocks = 1);

  // The rows of both operands that the busiest multiprocessor loads.
  int64_t busiest_load() const { return waves * (rows + columns) / blocks; }

  // What the busiest multiprocessor does, in sums. Loading a row is taken to cost as much as 64 of them. Sharing b
  // in a pair is taken to save a sixteenth, which does not make up for many blocks without rows.
  int64_t busiest_work() const {
    const int64_t alone = rows / blocks * columns + 64 * (rows / blocks + columns);
    return waves * (blocks == 1 ? alone : alone - alone / 16);
  }

  // `kernel` is a place in TranslationUnit::kernels.
  plugin::Variant variant(int32_t kernel) const;

  int rows;
  int columns;
  int blocks;
  int64_t tiles;
  int64_t multiprocessors;
  int64_t waves;
  double entries;
};

}  // namespace kernelc::cuda
