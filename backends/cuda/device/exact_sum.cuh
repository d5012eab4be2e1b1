// Exact sums that threads share. Each keeps a window in registers, and reaches the long accumulator by atomics,
// whose order can't change an integer sum.
#pragma once

#include "backends/cuda/device/block.cuh"
#include "backends/cuda/device/emulation_arguments.hpp"
#include "numerics/exact/exact_windows.hpp"

namespace kernelc::cuda {

// `place` is the thread's among those that share it.
KC_HD void clear(LongAccumulator& total, int place, int threads) {
#pragma unroll 1
  for (int i = place; i < numerics::kAccumulatorDigits; i += threads) total.digits[i] = 0;
  if (place == 0) total.specials = 0;
}

KC_HD void add_to_digit(LongAccumulator& total, int index, int64_t amount) {
  if (amount != 0) atomicAdd(reinterpret_cast<uint64_t*>(total.digits + index), static_cast<uint64_t>(amount));
}

// One thread's terms.
template <bool OfProducts>
class ExactTerms {
 public:
  KC_HD explicit ExactTerms(LongAccumulator& total) : total_(total) {}

  KC_HD void add(double a, double b = 1) {
    if (numerics::is_finite(a) && (!OfProducts || numerics::is_finite(b)))
      return window_.take(numerics::decompose(a), numerics::decompose(b), adder());
    atomicOr(&total_.specials, uint64_t{numerics::special_product(a, b)});
  }

  KC_HD void finish() { window_.empty(adder()); }

 private:
  KC_HD auto adder() {
    return [this](int index, int64_t amount) { add_to_digit(total_, index, amount); };
  }

  LongAccumulator& total_;
  numerics::MovingWindow<OfProducts> window_;
};

// The sum, or its square root. The whole warp must call it.
KC_HD double round_by_warp(const LongAccumulator& total, bool takes_root) {
  if (total.specials != 0) return numerics::special_sum(static_cast<uint32_t>(total.specials));
  int first = numerics::kAccumulatorDigits;
  int end = 0;
#pragma unroll 1
  for (int i = lane_index(); i < numerics::kAccumulatorDigits; i += kWarpThreads) {
    if (total.digits[i] == 0) continue;
    first = min(first, i);
    end = i + 1;
  }
  const numerics::Finite sum = numerics::leading_digits(total.digits, __reduce_min_sync(kWholeWarp, first),
                                                        __reduce_max_sync(kWholeWarp, end));
  return takes_root ? numerics::rounded_root(sum) : numerics::round_to_double(sum);
}

}  // namespace kernelc::cuda
