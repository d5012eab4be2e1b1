// The entries of a result that a product computes.
#pragma once

#include "numerics/portable.hpp"

namespace kernelc::numerics {

// The entries whose column less their row is from `least` to `most`. A side that is open lies beyond any matrix, so
// by default these are all entries.
struct Triangle {
  static constexpr int64_t kOpen = int64_t{1} << 61;

  int64_t least = -kOpen;
  int64_t most = kOpen;

  KC_HD static Triangle lower(int64_t diagonal) { return {-kOpen, diagonal}; }
  KC_HD static Triangle upper(int64_t diagonal) { return {diagonal, kOpen}; }

  // As a block sees it whose first entry is this one.
  KC_HD Triangle from(int64_t row, int64_t column) const { return {least + row - column, most + row - column}; }
  KC_HD Triangle transposed() const { return {-most, -least}; }

  KC_HD bool contains(int64_t row, int64_t column) const { return column - row >= least && column - row <= most; }
  // Whether it holds all entries of a matrix of this size.
  KC_HD bool covers(int64_t rows, int64_t columns) const { return least <= 1 - rows && most >= columns - 1; }
  // Whether it holds any entry of this block, which is not empty.
  KC_HD bool meets(int64_t row, int64_t column, int64_t rows, int64_t columns) const {
    return column - row + columns > least && column - row - rows < most;
  }

  // A bit for each of a row's first 64 entries that it holds.
  KC_HD uint64_t column_mask(int64_t row) const { return bits_below(most + row + 1) & ~bits_below(least + row); }

  // How many entries of a matrix it holds.
  KC_HD int64_t entries(int64_t rows, int64_t columns) const {
    return entries_below(most + 1, rows, columns) - entries_below(least, rows, columns);
  }

 private:
  KC_HD static int64_t within(int64_t x, int64_t end) { return lesser(greater<int64_t>(x, 0), end); }
  KC_HD static uint64_t bits_below(int64_t end) {
    return end >= 64 ? ~uint64_t{0} : (uint64_t{1} << greater<int64_t>(end, 0)) - 1;
  }

  // Those whose column less their row is under `limit`. Rows are empty up to `top`, and whole from `bottom` on.
  KC_HD static int64_t entries_below(int64_t limit, int64_t rows, int64_t columns) {
    const int64_t top = within(-limit, rows);
    const int64_t bottom = within(columns - limit, rows);
    return (bottom - top) * (2 * limit + top + bottom - 1) / 2 + (rows - bottom) * columns;
  }
};

}  // namespace kernelc::numerics
