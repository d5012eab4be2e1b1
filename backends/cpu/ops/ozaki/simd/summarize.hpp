// The two passes that summarise a packed panel. Each lane is a row, so every path adds in the same order.
#pragma once

#include "backends/cpu/ops/ozaki/kernels.hpp"
#include "backends/cpu/simd/vectors.hpp"

namespace kernelc::cpu::KC_PATH {

inline void find_extremes(const double* packed, int64_t height, int64_t size_k, Extremes& found) {
  constexpr int64_t kFraction = (int64_t{1} << 52) - 1;
  const Doubles infinity = splat(__builtin_inf());
  for (int64_t row = 0; row < height; row += kLanes) {
    Doubles largest{};
    Doubles smallest = infinity;
    Doubles lowest_bit = infinity;
    Longs nonzeros{};
    Longs finites{};
    for (int64_t t = 0; t < size_k; ++t) {
      const Doubles any = magnitude(load<Doubles>(packed + t * height + row));
      const Doubles size = any < infinity ? any : Doubles{};
      const Doubles counted = size > 0 ? size : infinity;
      finites -= any < infinity;
      nonzeros -= size > 0;
      largest = most(largest, size);
      smallest = least(smallest, counted);
      // A power of two has no fraction bit to clear, and is its own lowest bit.
      const auto bits = Longs(counted);
      lowest_bit = least(lowest_bit, (bits & kFraction) == 0 ? counted : counted - Doubles(bits & (bits - 1)));
    }
    save(found.largest + row, largest);
    save(found.smallest + row, smallest);
    save(found.lowest_bit + row, lowest_bit);
    save(found.nonzeros + row, nonzeros);
    save(found.non_finite + row, size_k - finites);
  }
}

inline void add_magnitudes(const double* packed, int64_t height, int64_t size_k, const Factors& factors,
                           double* sums, double* squares) {
  for (int64_t row = 0; row < height; row += kLanes) {
    const auto first = load<Doubles>(factors.first + row);
    const auto second = load<Doubles>(factors.second + row);
    Doubles sum{};
    Doubles square{};
    for (int64_t t = 0; t < size_k; ++t) {
      const Doubles any = magnitude(load<Doubles>(packed + t * height + row));
      const Doubles size = (any < __builtin_inf() ? any : Doubles{}) * first * second;
      sum += size;
      square += size * size;
    }
    save(sums + row, sum);
    save(squares + row, square);
  }
}

}  // namespace kernelc::cpu::KC_PATH
