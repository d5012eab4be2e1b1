// Numbers only those tiles of a batch of results that meet a triangle, so that persistent blocks get equal shares.
#pragma once

#include "backends/cuda/device/divider.hpp"
#include "backends/cuda/device/layouts.hpp"
#include "numerics/functions/triangle.hpp"

namespace kernelc::cuda {

// Tiles are grouped into squares, and those of a lower triangle make a staircase: each row has one more than the
// row above, until it is whole. An upper triangle is that staircase turned by half a circle. As in tile_order.cuh,
// squares go down a band of rows before they move right, so that the operands of those in progress stay in L2.
struct TriangleOrder {
  static constexpr uint32_t kBand = 8;

  struct Place {
    uint32_t matrix;
    uint32_t row;  // in tiles
    uint32_t column;
  };

  uint32_t tiles;  // in the whole batch
  Divider in_matrix;
  Divider in_square;
  Divider square_height;  // in tiles
  uint32_t square_width;
  // These count squares.
  uint32_t down;
  uint32_t across;
  uint32_t empty_rows;
  uint32_t first_width;
  bool is_turned;

  // `side` is a multiple of both sides of a tile, and the batch has fewer than 2^31 tiles in whole squares.
  KC_HD static TriangleOrder of(const numerics::Triangle& triangle, const Extent& extent, int tile_rows,
                                int tile_columns, int side) {
    const auto floor_of = [&](int64_t x) { return x >= 0 ? x / side : -divide_up(-x, side); };
    const int64_t down = divide_up(extent.m, side);
    const int64_t across = divide_up(extent.n, side);
    const bool is_turned = triangle.least > -extent.m;
    // The most that a square's column exceeds its row by.
    const int64_t reach = is_turned ? across - down - floor_of(triangle.least) : -floor_of(-triangle.most);
    TriangleOrder order{};
    order.down = down;
    order.across = across;
    order.is_turned = is_turned;
    order.empty_rows = numerics::lesser(numerics::greater<int64_t>(-reach, 0), down);
    order.first_width = numerics::lesser(numerics::greater<int64_t>(reach, 0) + 1, across);
    order.square_height = Divider::by(side / tile_rows);
    order.square_width = side / tile_columns;
    order.in_square = Divider::by(int64_t{order.square_height.value} * order.square_width);
    const int64_t in_matrix = int64_t{order.squares_above(down - order.empty_rows)} * order.in_square.value;
    order.in_matrix = Divider::by(numerics::greater<int64_t>(in_matrix, 1));
    order.tiles = extent.batch * in_matrix;
    return order;
  }

  // Within a square, tiles go down first, so that the two of a pair are neighbours.
  KC_HD Place operator[](uint32_t index) const {
    const uint32_t square = index % in_matrix / in_square;
    const uint32_t part = index % in_matrix % in_square;
    const uint32_t rows = down - empty_rows;
    uint32_t top = 0;
    for (uint32_t step = uint32_t{1} << numerics::bit_length(rows) >> 1; step >= kBand; step /= 2) {
      if (top + step < rows && squares_above(top + step) <= square) top += step;
    }
    const uint32_t height = numerics::lesser<uint32_t>(rows - top, +kBand);
    uint32_t row = square - squares_above(top);
    uint32_t column = numerics::lesser(row / height, numerics::lesser(first_width + top, across));
    row -= column * height;
    // Past the band's first row, each column starts one row lower than the last.
    for (uint32_t start = 1; column >= first_width + top; ++start, ++column) {
      row += start;
      if (row < height) break;
      row -= height;
    }
    row += empty_rows + top;
    return {index / in_matrix, (is_turned ? down - 1 - row : row) * square_height.value + part % square_height,
            (is_turned ? across - 1 - column : column) * square_width + part / square_height};
  }

 private:
  // In so many rows from the first that has any.
  KC_HD uint32_t squares_above(uint32_t rows) const {
    const uint32_t steps = numerics::lesser(rows, across - first_width);
    return steps * first_width + steps * (steps - 1) / 2 + (rows - steps) * across;
  }
};

}  // namespace kernelc::cuda
