// Correctly rounded dot products of few terms, one in each lane. Each is summed in two doubles, with a bound of
// what those lose. That settles the rounding of nearly all, and the caller gives the others to a long accumulator.
#pragma once

#include "backends/cpu/core/solver_kernels.hpp"
#include "backends/cpu/simd/vectors.hpp"

namespace kernelc::cpu::KC_PATH {

// Knuth's two-sum: adds the term, and gives exactly what the addition lost.
inline Doubles add_with_error(Doubles& sum, Doubles term) {
  const Doubles before = sum;
  sum = before + term;
  const Doubles taken = sum - before;
  return (before - (sum - taken)) + (term - taken);
}

[[gnu::flatten]] inline uint32_t round_short_dots(const double* a, const double* b, int64_t terms, double* sums) {
  // Above this, a product's error is a multiple of the least double.
  constexpr double kLeastSplit = 0x1p-960;
  uint32_t unsettled = 0;
  for (int lane = 0; lane < kShortDots; lane += kLanes) {
    Doubles high{};
    Doubles low{};
    Doubles lost{};
    for (int64_t i = lane; i < terms * kShortDots; i += kShortDots) {
      const auto x = load<Doubles>(a + i);
      const auto y = load<Doubles>(b + i);
      const Doubles product = x * y;
      const Longs underflows = (magnitude(product) < kLeastSplit) & (least(magnitude(x), magnitude(y)) > 0);
      Doubles errors = fused(x, y, -product);
      const Doubles first = add_with_error(errors, add_with_error(high, product));
      const Doubles second = add_with_error(low, errors);
      lost += magnitude(first) + magnitude(second) + keep_if(underflows, splat(0x1p-1022));
    }
    // The true sum is within `lost` of high + rest. With nothing lost, high is its rounding, even in a tie.
    const Doubles rest = add_with_error(high, low);
    // The margin covers the rounding of `lost`, and that of rest ± margin.
    const Doubles margin = keep_if(lost != 0, 4 * lost + 0x1p-51 * magnitude(rest));
    // After an infinity, NaN or overflow, `rest` is NaN.
    const Longs settled = (high + (rest + margin) == high) & (high + (rest - margin) == high);
    unsettled |= static_cast<uint32_t>(lane_bits(~settled)) << lane;
    save(sums + lane, high);
  }
  return unsettled;
}

}  // namespace kernelc::cpu::KC_PATH
