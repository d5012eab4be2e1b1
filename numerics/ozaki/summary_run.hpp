// Adds a few entries to a RowSummary at once, mostly in 32-bit arithmetic.
#pragma once

#include "numerics/exact/word_operations.hpp"
#include "numerics/ozaki/row_summary.hpp"

namespace kernelc::numerics {

// Does what RowSummary::add would for each entry, though its sums may round differently. It takes only zeros and
// normal numbers: if there is another, it changes nothing and returns false.
template <int Count>
KC_HD bool add_ordinary_run(RowSummary& row, const double (&entries)[Count], bool in_head) {
  static_assert(Count <= 8, "the squares are summed in 64 bits");
  constexpr int kFieldToTop = -1022;
  constexpr int kNoField = 2 * RowSummary::kNoExponent;
  int fields[Count];  // kNoField for a zero
  int most = 0;
  int least = kNoField;
  KC_UNROLL
  for (int i = 0; i < Count; ++i) {
    const auto [low, high] = words_of(entries[i]);
    const uint32_t unsigned_high = high & 0x7FFFFFFF;
    const auto field = static_cast<int>(unsigned_high >> 20);
    fields[i] = (unsigned_high | low) == 0 ? kNoField : field;
    most = greater(most, field);
    least = i == 0 ? fields[i] : lesser(least, fields[i]);
  }
  if (most == 0 || least == 0 || most == 0x7FF) return least == kNoField;

  row.raise_top(most + kFieldToTop);
  uint32_t floors[2] = {};  // four terms fit in each
  uint32_t zeros = 0;
  uint64_t squares = 0;
  int lowest = kNoField;
  KC_UNROLL
  for (int i = 0; i < Count; ++i) {
    const auto [low, high] = words_of(entries[i]);
    const uint32_t leading = funnel_left(high, low, 11) | 0x80000000;
    // A zero's distance wraps around to a long one, which drops its `leading`.
    const uint32_t floor = funnel_right(0, leading, row.top - kFieldToTop + 32 - RowSummary::kSumBits - fields[i]);
    const uint32_t zero = static_cast<uint32_t>(fields[i]) / kNoField;
    const uint32_t size = floor + 1 - zero;
    floors[i / 4] += floor;
    zeros += zero;
    squares += uint64_t{size} * size;
    const uint64_t below = bits_of(entries[i]) - 1;
    const int trailing = count_ones(static_cast<uint32_t>(below) & ~low) +
                         count_ones(static_cast<uint32_t>(below >> 32) & ~high & 0xFFFFF);
    lowest = i == 0 ? fields[i] + trailing : lesser(lowest, fields[i] + trailing);
  }
  const uint64_t sum = uint64_t{floors[0]} + floors[1] + (Count - zeros);
  row.nonzeros += Count - zeros;
  row.sum += sum;
  row.head_sum += in_head ? sum : 0;
  row.sum_of_squares += (squares >> RowSummary::kSumBits) + 1;
  row.smallest = lesser(row.smallest, least + kFieldToTop - 1);
  row.lowest_bit = lesser(row.lowest_bit, lowest - 1075);
  return true;
}

}  // namespace kernelc::numerics
