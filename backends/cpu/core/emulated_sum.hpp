// A sum of products under the standard contract, with no FP64 arithmetic unless the guard rejects it.
//
// It serves "int64", "int8" and "fp8" alike: one 64-bit multiplication takes all eight slices of both operands.
#pragma once

#include <kernelc/plugin.h>

#include <atomic>

#include "numerics/exact/fixed_sum.hpp"

namespace kernelc::cpu {

// term(i) gives the pair of operands. It adds 1 to `rejected` if the guard refuses.
template <class Term>
double emulated_sum(int64_t count, const Term& term, int64_t& rejected) {
  using numerics::FixedSum;
  using Factors = std::pair<double, double>;
  FixedSum total;
  for (int64_t first = 0; first < count; first += FixedSum::kMostTerms) {
    numerics::Normalized a[FixedSum::kMostTerms];
    numerics::Normalized b[FixedSum::kMostTerms];
    for (int i = 0; i < FixedSum::kMostTerms; ++i) {
      const Factors factors = first + i < count ? Factors(term(first + i)) : Factors();
      a[i] = numerics::normalized(numerics::bits_of(factors.first));
      b[i] = numerics::normalized(numerics::bits_of(factors.second));
    }
    total.merge(numerics::sum_of_products(a, b));
  }
  double sum = 0;
  if (total.round(sum)) return sum;
  ++rejected;
  sum = 0;
  for (int64_t i = 0; i < count; ++i) sum = numerics::fused_multiply_add(term(i).first, term(i).second, sum);
  return sum;
}

// Any thread may call it, for its share of the sums.
inline void count_emulated(const kc_launch& launch, int64_t sums, int64_t rejected) {
  if (launch.counters == nullptr) return;
  std::atomic_ref(launch.counters[KC_COUNTER_PRODUCTS]).store(1);
  std::atomic_ref(launch.counters[KC_COUNTER_ENTRIES]) += sums;
  std::atomic_ref(launch.counters[KC_COUNTER_REJECTED]) += rejected;
  std::atomic_ref(launch.counters[KC_COUNTER_REDONE]) += rejected;
}

}  // namespace kernelc::cpu
