// Adds a few entries to a RowSummary at once, mostly in 32-bit arithmetic.
#pragma once

#include "numerics/ozaki/row_summary.hpp"

namespace kernelc::numerics {

// Does what RowSummary::add would for each entry, though its sums may round differently. It takes only zeros and
// normal numbers: if there is another, it changes nothing and returns false.
template <int Count>
KC_HD bool add_ordinary_run(RowSummary& row, const double (&entries)[Count], bool in_head) {
  static_assert(Count <= 8, "the squares are summed in 64 bits");
  constexpr int kFieldToTop = -1022;
  constexpr int kNoField = 2 * RowSummary::kNoExponent;
  int most = 0;
  int least = kNoField;
  KC_UNROLL
  for (const double entry : entries) {
    const int field = static_cast<int>(bits_of(entry) >> 52) & 0x7FF;
    most = greater(most, field);
    if (!is_zero(entry)) least = lesser(least, field);
  }
  if (least == kNoField) return true;
  if (least == 0 || most == 0x7FF) return false;

  row.raise_top(most + kFieldToTop);
  uint64_t sum = 0;
  uint64_t squares = 0;
  int lowest = kNoField;
  KC_UNROLL
  for (const double entry : entries) {
    const uint64_t bits = bits_of(entry);
    const int field = static_cast<int>(bits >> 52) & 0x7FF;
    constexpr uint32_t kLeadingOne = uint32_t{1} << (RowSummary::kSumBits - 1);
    const uint32_t leading =
        (static_cast<uint32_t>(bits >> (53 - RowSummary::kSumBits)) % kLeadingOne) | kLeadingOne;
    // Without branches. A zero's `leading` is dropped by the longest shift.
    const uint32_t nonzero = lesser(field, 1);
    const uint32_t size = (leading >> (field == 0 ? 31 : lesser(row.top - kFieldToTop - field, 31))) + nonzero;
    sum += size;
    squares += uint64_t{size} * size;
    lowest = lesser(lowest, (field == 0 ? kNoField : field) + trailing_zeros(bits | uint64_t{1} << 52));
    row.nonzeros += nonzero;
  }
  row.sum += sum;
  row.head_sum += in_head ? sum : 0;
  row.sum_of_squares += (squares >> RowSummary::kSumBits) + 1;
  row.smallest = lesser(row.smallest, least + kFieldToTop - 1);
  row.lowest_bit = lesser(row.lowest_bit, lowest - 1075);
  return true;
}

}  // namespace kernelc::numerics
