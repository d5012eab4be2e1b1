// The reduction of the terms so far, for the references of kc.reduce, kc.dot and kc.scan.
#pragma once

#include "tools/kernelc/check/plain/evaluation.hpp"
#include "tools/kernelc/check/plain/sums.hpp"

namespace kernelc::check::plain {

class Reduced {
 public:
  // `kind` is the attribute of that name.
  Reduced(std::string_view kind, Dtype terms, Dtype result);

  // A sum takes the term times the factor.
  void add(Real term, Real factor = 1);
  // `at` tells the op's results apart.
  Real result(const Call& call, int64_t at) const;

 private:
  enum class Kind { kSum, kNorm2, kProd, kMax, kMin, kArgmax, kArgmin, kAny, kAll };

  bool is_better(Real term) const;

  Kind kind_;
  Dtype result_;
  bool is_f64_;
  int64_t count_ = 0;
  int64_t nonzeros_ = 0;
  uint64_t integer_;  // the sum or the product, modulo 2^64
  Sum sum_;
  Real fraction_ = 1;  // the product is this times 2^exponent_
  int64_t exponent_ = 0;
  Real extreme_;
  int64_t position_ = 0;
};

}  // namespace kernelc::check::plain
