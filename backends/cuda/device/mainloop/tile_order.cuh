// The order in which blocks take the tiles of a batch of results.
#pragma once

#include "backends/cuda/device/mainloop/tile_order.hpp"

namespace kernelc::cuda {

struct Tile {
  int64_t matrix;
  int64_t row;  // of its first entry
  int64_t column;
};

// Tiles go down a band of `Band` tile rows before they move right. With a band of several, the tiles in progress
// make a near square, whose operands stay in L2. `Index` must hold the number of tiles; 32 bits divide much faster.
template <int Rows, int Columns, int Band, class Index = uint64_t>
KC_HD Tile tile_at(const Extent& extent, uint64_t place) {
  const auto index = static_cast<Index>(place);
  const Index down = divide_up(extent.m, Rows);
  const Index across = divide_up(extent.n, Columns);
  const Index matrix = index / (down * across);
  const Index in_matrix = index - matrix * down * across;
  const Index top = in_matrix / across / Band * Band;
  const Index in_band = in_matrix - top * across;
  const Index height = Band == 1 ? 1 : numerics::lesser<Index>(down - top, Band);
  const Index right = in_band / height;
  return {static_cast<int64_t>(matrix), static_cast<int64_t>(top + in_band - right * height) * Rows,
          static_cast<int64_t>(right) * Columns};
}

template <class Shape>
KC_HD Tile product_tile_at(const Extent& extent, uint64_t index) {
  return tile_at<Shape::kRows, Shape::kColumns, kProductBand>(extent, index);
}

// How many of the `size` places from `first` on lie before `end`.
KC_HD int places_inside(int64_t first, int size, int64_t end) {
  return static_cast<int>(numerics::lesser<int64_t>(numerics::greater<int64_t>(end - first, 0), size));
}

}  // namespace kernelc::cuda
