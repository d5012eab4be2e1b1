// What one pass over a row of A, or a column of B, must learn. Parts of a row can be summarised apart and merged.
#pragma once

#include "numerics/exact/binary64.hpp"

namespace kernelc::numerics {

// On even data, the guard reads only this many leading terms.
inline constexpr int kHeadTerms = 256;

// It covers the finite nonzero entries. The three sums may be any upper bounds, but loose ones cost moduli. They
// are integers so that no rounding error builds up, and so that no FP64 arithmetic is needed.
struct RowSummary {
  static constexpr int kNoExponent = 4096;
  static constexpr int kSumBits = 30;

  uint64_t sum = 0;                  // of |x|, in units of 2^(top - kSumBits)
  uint64_t head_sum = 0;             // the same, over the first kHeadTerms
  uint64_t sum_of_squares = 0;       // in units of 2^(2 · top - kSumBits)
  int32_t top = -kNoExponent;        // the least e with every |x| < 2^e
  int32_t smallest = kNoExponent;    // every |x| is at least 2^smallest
  int32_t lowest_bit = kNoExponent;  // every x is a multiple of 2^lowest_bit; the greatest such power
  uint32_t nonzeros = 0;
  uint32_t non_finite = 0;  // 1 if any entry is

  KC_HD void raise_top(int new_top) {
    if (new_top <= top) return;
    const int rise = new_top - top;
    sum = shift_right_up(sum, rise);
    head_sum = shift_right_up(head_sum, rise);
    sum_of_squares = shift_right_up(sum_of_squares, 2 * rise);
    top = new_top;
  }

  KC_HD void add(double entry, bool in_head) {
    if (!is_finite(entry)) {
      non_finite = 1;
      return;
    }
    const Finite x = decompose(entry);
    if (x.mantissa == 0) return;
    const int length = bit_length(x.mantissa);
    const int own_top = x.exponent + length;
    raise_top(own_top);
    const auto leading = static_cast<uint32_t>((x.mantissa << (64 - length)) >> (64 - kSumBits));
    const uint32_t size = (leading >> lesser(top - own_top, 31)) + 1;
    sum += size;
    head_sum += in_head ? size : 0;
    sum_of_squares += ((uint64_t{size} * size) >> kSumBits) + 1;
    smallest = lesser(smallest, own_top - 1);
    lowest_bit = lesser(lowest_bit, x.exponent + trailing_zeros(x.mantissa));
    ++nonzeros;
  }

  KC_HD void merge(RowSummary other) {
    raise_top(other.top);
    other.raise_top(top);
    sum += other.sum;
    head_sum += other.head_sum;
    sum_of_squares += other.sum_of_squares;
    smallest = lesser(smallest, other.smallest);
    lowest_bit = lesser(lowest_bit, other.lowest_bit);
    nonzeros += other.nonzeros;
    non_finite |= other.non_finite;
  }

 private:
  KC_HD static uint64_t shift_right_up(uint64_t x, int count) {
    return x == 0 ? 0 : ((x - 1) >> lesser(count, 63)) + 1;
  }
};

}  // namespace kernelc::numerics
