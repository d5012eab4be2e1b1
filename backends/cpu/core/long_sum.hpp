// An exact sum, in a long accumulator that knows which of its digits are in use.
#pragma once

#include "backends/cpu/core/solver_kernels.hpp"
#include "numerics/exact/long_accumulator.hpp"

namespace kernelc::cpu {

class LongSum {
 public:
  void clear();
  void add(double x);
  void add_product(double a, double b);
  // These two take at most kPeeledTerms, by vector where the data allows.
  void add(const SolverKernels& kernels, const double* terms, int64_t count);
  void add_products(const SolverKernels& kernels, const double* a, const double* b, int64_t count);
  void merge(const LongSum& other);

  double rounded() const;
  double rounded_root() const;

 private:
  auto adder() {
    return [this](int index, int64_t amount) {
      digits_[index] += amount;
      first_ = lesser(first_, index);
      end_ = greater(end_, index + 1);
    };
  }

  int64_t digits_[numerics::kAccumulatorDigits] = {};
  int first_ = numerics::kAccumulatorDigits;
  int end_ = 0;
  uint32_t specials_ = 0;
};

}  // namespace kernelc::cpu
