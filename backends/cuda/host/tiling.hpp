// How a choice of tile spreads a product over the device, and how that is put to a person.
#pragma once

#include <kernelc/plugin.hpp>

#include "backends/cuda/device/layouts.hpp"

namespace kernelc::cuda {

struct Tiling {
  // `products` of that extent are made in one launch. A tile takes a cluster of `tile_blocks`.
  Tiling(int tile_rows, int tile_columns, const Extent& extent, int64_t products, int64_t device_multiprocessors,
         int tile_blocks = 1);

  // The rows of both operands that the busiest multiprocessor loads. That bounds the loops before their products
  // do.
  int64_t busiest_load() const { return waves * (rows + columns) / blocks; }

  // The same for loops that their products bound too. Loading a row is taken to cost as much as 64 of its sums.
  int64_t busiest_work() const { return waves * rows * columns / blocks + 64 * busiest_load(); }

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
