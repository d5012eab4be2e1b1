// One sum of products of doubles, which a warp takes together.
#pragma once

#include "backends/cuda/device/block.cuh"
#include "numerics/exact/long_accumulator.hpp"
#include "numerics/exact/running_sum.hpp"

namespace kernelc::cuda {

// In each function, term(i) gives the two operands of a term as a double2. The whole warp must call them, and
// every lane gets the sum.

template <class Term>
KC_HD double native_dot_in_warp(int64_t terms, const Term& term) {
  double sum = 0;
#pragma unroll 1
  for (int64_t place = lane_index(); place < terms; place += kWarpThreads) {
    const double2 pair = term(place);
    sum = fma(pair.x, pair.y, sum);
  }
#pragma unroll 1
  for (int apart = 1; apart < kWarpThreads; apart *= 2) sum += __shfl_xor_sync(kWholeWarp, sum, apart);
  return sum;
}

// For a sum in which some operand is not finite.
template <class Term>
KC_HD double special_dot_in_warp(int64_t terms, const Term& term) {
  uint32_t specials = 0;
#pragma unroll 1
  for (int64_t first = 0; first < terms && specials != numerics::kNotANumber; first += kWarpThreads) {
    const double2 pair = first + lane_index() < terms ? term(first + lane_index()) : double2{};
    specials |= __reduce_or_sync(kWholeWarp, numerics::special_product(pair.x, pair.y));
  }
  return numerics::special_sum(specials);
}

template <class Term>
KC_HD double integer_dot_in_warp(int64_t terms, const Term& term) {
  constexpr int kAtOnce = 4;
  numerics::RunningSum sum;
#pragma unroll 1
  for (int64_t first = lane_index(); first < terms; first += int64_t{kAtOnce} * kWarpThreads) {
    double operands[2][kAtOnce];
#pragma unroll
    for (int i = 0; i < kAtOnce; ++i) {
      const int64_t place = first + int64_t{i} * kWarpThreads;
      const double2 pair = place < terms ? term(place) : double2{};
      operands[0][i] = pair.x;
      operands[1][i] = pair.y;
    }
    numerics::Limbs limbs[2][kAtOnce];
    numerics::to_limbs(operands[0], limbs[0]);
    numerics::to_limbs(operands[1], limbs[1]);
    sum.add_group(limbs[0], limbs[1]);
  }
#pragma unroll 1
  for (int apart = 1; apart < kWarpThreads; apart *= 2) sum.merge(from_lane_xor(sum, apart));
  return sum.met_infinity() ? special_dot_in_warp(terms, term) : sum.rounded();
}

}  // namespace kernelc::cuda
