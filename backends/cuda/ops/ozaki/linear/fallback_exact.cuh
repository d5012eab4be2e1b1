// The fallback of the exact and bits contracts: rejected entries are summed in long accumulators.
//
// A block is one warp, and each lane has an accumulator of its own in shared memory, so none needs an atomic. The
// lanes form as many groups as a row has rejected entries, and each group shares out one entry's terms.
#pragma once

#include "backends/cuda/ops/ozaki/linear/fallback_terms.cuh"
#include "backends/cuda/ops/ozaki/linear/rejected.cuh"
#include "numerics/exact/long_accumulator.hpp"

namespace kernelc::cuda {

// The extra digit puts the lanes on different banks.
using LaneDigits = int64_t[numerics::kAccumulatorDigits + 1];

KC_HD int rounding_step(const numerics::RowScale* scales, int64_t row) {
  return scales == nullptr ? int{numerics::kLeastExponent} : -scales[row].shift;
}

// Sums every `stride`th term from `first` into `digits`, and returns their special products.
template <int Parts>
KC_HD uint32_t sum_terms(const FallbackTerms<Parts>& terms, int first, int stride, int64_t* digits) {
  const FallbackArguments& job = terms.job;
  const int step_a = rounding_step(job.scales_a, terms.matrix * job.gemm.results.extent.m + terms.row);
  const int step_b = rounding_step(job.scales_b, terms.matrix * job.gemm.results.extent.n + terms.column);
#pragma unroll 8
  for (int i = 0; i < numerics::kAccumulatorDigits; ++i) digits[i] = 0;
  uint32_t specials = 0;
#pragma unroll 1
  for (int64_t term = first; term < terms.count(); term += stride) {
    const double2 pair = terms(term);
    specials |= numerics::add_term(pair.x, step_a, pair.y, step_b,
                                   [&](int index, int64_t amount) { digits[index] += amount; });
  }
  return specials;
}

// Adds a group's accumulators into its first.
KC_HD void merge_digits(LaneDigits* group, int size, int place) {
#pragma unroll 1
  for (int i = place; size > 1 && i < numerics::kAccumulatorDigits; i += size) {
    int64_t sum = 0;
#pragma unroll 2
    for (int lane = 0; lane < size; ++lane) sum += group[lane][i];
    group[0][i] = sum;
  }
}

// `columns` has a bit for each wanted entry from `first_column` on, and is not 0.
template <int Parts>
KC_HD void sum_entries(const FallbackArguments& job, int64_t matrix, int64_t row, int64_t first_column,
                       uint32_t columns, int part) {
  __shared__ LaneDigits digits[kWarpThreads];
  const int size = kWarpThreads >> numerics::bit_length(__popc(columns) - 1);
  const int place = lane_index() % size;
#pragma unroll 1
  for (int group = lane_index() / size; group > 0; --group) columns &= columns - 1;
  const bool busy = columns != 0;
  const FallbackTerms<Parts> terms{job, matrix, row, first_column + __ffs(columns) - 1, part};

  uint32_t specials = busy ? sum_terms(terms, place, size, digits[lane_index()]) : 0;
  __syncthreads();
  for (int distance = size / 2; distance > 0; distance /= 2)
    specials |= __shfl_xor_sync(kWholeWarp, specials, distance);
  if (busy) merge_digits(digits + lane_index() - place, size, place);
  __syncthreads();
  if (busy && place == 0) {
    terms.write(specials != 0 ? numerics::special_sum(specials) : numerics::round_digits(digits[lane_index()]));
  }
  __syncthreads();
}

template <int Parts>
__global__ void __launch_bounds__(kWarpThreads) fallback_exact(const FallbackArguments job) {
  await_prior_grids();
  for_rejected_parts(job, [&](const RejectedPart& part) {
    part.for_own_rows([&](int64_t row, uint64_t columns) {
#pragma unroll 1
      for (int64_t first = part.tile.column; columns != 0; first += kWarpThreads, columns >>= kWarpThreads) {
        const auto wanted = static_cast<uint32_t>(columns);
#pragma unroll 1
        for (int p = 0; wanted != 0 && p < Parts; ++p)
          sum_entries<Parts>(job, part.tile.matrix, row, first, wanted, p);
      }
    });
  });
}

}  // namespace kernelc::cuda
