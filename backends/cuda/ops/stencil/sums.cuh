// The ways to weigh a thread's points. `Taps` has kCount and at(p). value(point, tap) reads u.
#pragma once

#include "backends/cuda/device/ptx/narrow.cuh"
#include "backends/cuda/device/slices.cuh"
#include "backends/cuda/ops/stencil/arguments.hpp"

namespace kernelc::cuda {

struct Tap {
  int offset[3];
  uint64_t weight;  // the bits of a double
  float narrow_weight;
};

// Beyond this many, the taps are read from a table.
template <class Taps>
inline constexpr bool kIsUnrolled = Taps::kCount <= 32;

template <class Taps, class Value>
KC_HD auto native_sum(const Value& value, int point) {
  using Real = decltype(value(0, Tap{}));
  const auto weight = [](const Tap& tap) -> Real {
    return kSameType<Real, float> ? tap.narrow_weight : numerics::double_from(tap.weight);
  };
  constexpr int kUnrolled = kIsUnrolled<Taps> ? Taps::kCount : 4;
  Real sum = weight(Taps::at(0)) * value(point, Taps::at(0));
#pragma unroll kUnrolled
  for (int p = 1; p < Taps::kCount; ++p) sum = fma(weight(Taps::at(p)), value(point, Taps::at(p)), sum);
  return sum;
}

inline constexpr int kBatchTaps = numerics::FixedSum::kMostTerms;
using TapBatch = numerics::Normalized[kBatchTaps];

// The compiler keeps the weights' fragments in registers from point to point. Only so many fit, so the others are
// made from a lane number that has been through a shuffle, which ptxas does not move out of a loop.
template <class Method>
inline constexpr int kKeptTaps = kSameType<Method, Fp8Slices> ? 0 : kBatchTaps;

// For two points. Taps past the last are zeros.
template <class Method>
KC_HD void add_batch(const TapBatch& weights, const TapBatch (&values)[2], int count, int lane,
                     numerics::FixedSum (&sums)[2]) {
  if constexpr (kSameType<Method, WideIntegers>) {
#pragma unroll
    for (int i = 0; i < 2; ++i) sums[i] = numerics::sum_of_products(weights, values[i]);
  } else {
    // A lane gets back the two columns that its place in its row's four names. A weight stands only where a lane's
    // place meets those columns, so four products give each lane all eight columns of its own points.
    const int column = lane / 4;
    const bool is_mine = column / 2 == lane % 4;
#pragma unroll
    for (int i = 0; i < 2; ++i) sums[i] = {0, numerics::top_of_products(weights, values[i])};
    // Unrolled, so many products of nibbles are started at once that the registers run out.
    constexpr int kUnrolled = kSameType<Method, Fp8Slices> ? 1 : 4;
#pragma unroll kUnrolled
    for (int pair = 0; pair < 4; ++pair) {
      typename Method::Sum columns[4] = {};
#pragma unroll
      for (int p = 0; p < kBatchTaps; ++p) {
        if (p >= count) break;
        const auto aligned = [&](int i) {
          return slices_of<Method>(values[i][p], sums[i].top - weights[p].top - values[i][p].top);
        };
        Slices weight = slices_of<Method>(weights[p]).reversed().for_column(column % 2);
        if (!is_mine) weight.bytes = 0;
        Method::multiply(columns, aligned(0), aligned(1), weight.for_column(2 * pair));
      }
#pragma unroll
      for (int i = 0; i < 2; ++i) {
        sums[i].sum +=
            share_of_columns<Method>(Method::whole(columns[2 * i]), Method::whole(columns[2 * i + 1]), pair, 3);
      }
    }
  }
}

// Gives a bit for each point that the guard rejects. The whole warp must call it.
template <class Method, class Taps, class Value, class Real, int Points>
KC_HD uint32_t weigh_points(const Value& value, Real (&results)[Points]) {
  uint32_t rejected = 0;
  if constexpr (kSameType<Method, Native>) {
#pragma unroll
    for (int point = 0; point < Points; ++point) results[point] = native_sum<Taps>(value, point);
  } else {
    constexpr int kUnrolled = kIsUnrolled<Taps> ? Taps::kCount : 1;
    // The nibbles of a whole batch would not fit the registers.
    constexpr int kStep = kSameType<Method, Fp8Slices> ? kBatchTaps / 2 : kBatchTaps;
#pragma unroll 1
    for (int point = 0; point < Points; point += 2) {
      numerics::FixedSum totals[2];
#pragma unroll kUnrolled
      for (int first = 0; first < Taps::kCount; first += kStep) {
        // It keeps a batch's loads behind the batch before, whose registers they need.
        if (first > 0) __syncwarp();
        TapBatch weights;
        TapBatch values[2];
#pragma unroll
        for (int p = 0; p < kBatchTaps; ++p) {
          const bool exists = p < kStep && first + p < Taps::kCount;
          const Tap tap = Taps::at(exists ? first + p : 0);
          weights[p] = numerics::normalized(exists ? tap.weight : 0);
#pragma unroll
          for (int i = 0; i < 2; ++i)
            values[i][p] = numerics::normalized(exists ? numerics::bits_of(value(point + i, tap)) : 0);
        }
        numerics::FixedSum sums[2];
        int lane = lane_index();
        if (first >= kKeptTaps<Method>) lane = __shfl_sync(kWholeWarp, lane, lane);
        add_batch<Method>(weights, values, min(Taps::kCount - first, kStep), lane, sums);
#pragma unroll
        for (int i = 0; i < 2; ++i) first == 0 ? void(totals[i] = sums[i]) : totals[i].merge(sums[i]);
      }
#pragma unroll
      for (int i = 0; i < 2; ++i) {
        shift_down(results);
        rejected |= totals[i].round(results[Points - 1]) ? 0 : 1U << (point + i);
      }
    }
  }
  return rejected;
}

}  // namespace kernelc::cuda
