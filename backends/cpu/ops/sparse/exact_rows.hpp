// Correctly rounded sums of the rows of an SpMV. `term(entry)` gives an entry's value and its number of x.
#pragma once

#include <algorithm>
#include <bit>

#include "backends/cpu/core/long_sum.hpp"
#include "backends/cpu/ops/sparse/format.hpp"

namespace kernelc::cpu {

// Adds the entries from `first` up to `end`, which lie in one run.
template <class Term>
void add_entries(const SolverKernels& kernels, const Term& term, int32_t first, int32_t end, LongSum& total) {
  static_assert(kRunEntries <= kPeeledTerms);
  alignas(64) double factors[2][kRunEntries];
  for (int32_t i = 0; i < end - first; ++i) std::tie(factors[0][i], factors[1][i]) = term(first + i);
  total.add_products(kernels, factors[0], factors[1], end - first);
}

// Row i has the entries from bounds[i] up to bounds[i + 1].
template <class Term>
void sum_rows_exactly(const SolverKernels& kernels, const Term& term, const int32_t* bounds, int64_t rows,
                      double* sums) {
  // A longer row would keep the other lanes idle for longer than the accumulator takes.
  constexpr int32_t kLongestShortRow = 128;
  alignas(64) double factors[2][kLongestShortRow * kShortDots];
  for (int64_t first = 0; first < rows; first += kShortDots) {
    const int32_t* starts = bounds + first;
    const int count = static_cast<int>(std::min<int64_t>(kShortDots, rows - first));
    int32_t lengths[kShortDots] = {};
    uint32_t unsettled = 0;
    for (int lane = 0; lane < count; ++lane) {
      const int32_t length = starts[lane + 1] - starts[lane];
      lengths[lane] = length > kLongestShortRow ? 0 : length;
      unsettled |= uint32_t{length > kLongestShortRow} << lane;
    }
    const int64_t shortest = std::ranges::min(lengths);
    const int64_t longest = std::ranges::max(lengths);
    for (double* side : factors) std::fill(side + shortest * kShortDots, side + longest * kShortDots, 0.0);
    for (int lane = 0; lane < count; ++lane) {
      for (int32_t i = 0; i < lengths[lane]; ++i)
        std::tie(factors[0][i * kShortDots + lane], factors[1][i * kShortDots + lane]) = term(starts[lane] + i);
    }
    double rounded[kShortDots];
    unsettled |= kernels.round_short_dots(factors[0], factors[1], longest, rounded);
    std::copy_n(rounded, count, sums + first);
    for (; unsettled != 0; unsettled &= unsettled - 1) {
      const int lane = std::countr_zero(unsettled);
      LongSum total;
      add_entries(kernels, term, starts[lane], starts[lane + 1], total);
      sums[first + lane] = total.rounded();
    }
  }
}

}  // namespace kernelc::cpu
