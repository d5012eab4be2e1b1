// The numbering of a triangle's tiles, against a look at every tile.
#include "backends/cuda/device/mainloop/triangle_order.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <vector>

namespace kernelc::cuda {
namespace {

using numerics::Triangle;
using Places = std::vector<std::array<int64_t, 3>>;

constexpr int kSide = 4;

// The tiles of each square that holds an entry of the triangle.
Places by_looking(const Triangle& triangle, const Extent& extent, int rows, int columns) {
  Places places;
  for (int64_t matrix = 0; matrix < extent.batch; ++matrix) {
    for (int64_t i = 0; i < round_up(extent.m, kSide); i += rows) {
      for (int64_t j = 0; j < round_up(extent.n, kSide); j += columns) {
        const int64_t top = i / kSide * kSide;
        const int64_t left = j / kSide * kSide;
        if (triangle.contains(top + kSide - 1, left) || triangle.contains(top, left + kSide - 1))
          places.push_back({matrix, i / rows, j / columns});
      }
    }
  }
  return places;
}

void expect_each_tile_once(const Triangle& triangle, const Extent& extent, int rows, int columns) {
  const TriangleOrder order = TriangleOrder::of(triangle, extent, rows, columns, kSide);
  Places places;
  for (uint32_t index = 0; index < order.tiles; ++index) {
    const auto [matrix, row, column] = order[index];
    // The second block of a pair takes the tile below the first's.
    if (rows < kSide && index % 2 == 1) {
      ASSERT_EQ(places.back(), (Places::value_type{matrix, row - 1, column}));
    }
    places.push_back({matrix, row, column});
  }
  std::ranges::sort(places);
  ASSERT_EQ(places, by_looking(triangle, extent, rows, columns));
}

int64_t count_entries(const Triangle& triangle, int64_t m, int64_t n) {
  int64_t count = 0;
  for (int64_t place = 0; place < m * n; ++place) count += triangle.contains(place / n, place % n) ? 1 : 0;
  return count;
}

TEST(TriangleOrder, NumbersEachTileOnceForAnySizeAndDiagonal) {
  for (const int64_t m : {1, 7, 32, 33, 70, 150}) {
    for (const int64_t n : {1, 8, 37, 141}) {
      for (int64_t diagonal = -m - 2; diagonal < n + 2; diagonal += 3) {
        for (const Triangle& triangle : {Triangle::lower(diagonal), Triangle::upper(diagonal)}) {
          SCOPED_TRACE(testing::Message() << m << "x" << n << ", " << triangle.least << " to " << triangle.most);
          const int64_t entries = count_entries(triangle, m, n);
          ASSERT_EQ(triangle.entries(m, n), entries);
          ASSERT_EQ(triangle.meets(0, 0, m, n), entries > 0);
          ASSERT_EQ(triangle.covers(m, n), entries == m * n);
          if (entries == 0 || entries == m * n) continue;
          expect_each_tile_once(triangle, {2, m, n}, kSide / 2, kSide);
          expect_each_tile_once(triangle, {1, m, n}, kSide, kSide / 2);
        }
      }
    }
  }
}

}  // namespace
}  // namespace kernelc::cuda
