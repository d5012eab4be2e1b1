// What the FP64 contracts promise of an op whose every result is one sum of products.
#pragma once

#include <algorithm>

#include "tools/kernelc/check/exact_sum.hpp"
#include "tools/kernelc/check/source.hpp"

namespace kernelc::check {

class ContractSum {
 public:
  void add(double a, double b) {
    ++terms_;
    const long double product = static_cast<long double>(a) * b;
    if (!std::isfinite(product)) {
      non_finite_ += product;
      return;
    }
    sum_.add_product(a, b);
    magnitude_ += std::abs(product);
  }

  long double value() const { return non_finite_ != 0 ? non_finite_ : sum_.value(); }

  Enclosure standard() const {
    if (magnitude_ >= kOverflow && !std::isnan(non_finite_)) return kNoPromise;
    return {value(), non_finite_ != 0 ? 0 : (terms_ + 2) * kRoundoff * magnitude_ + terms_ * kTiniest};
  }

 private:
  ExactSum sum_;
  long double magnitude_ = 0;
  long double non_finite_ = 0;
  int64_t terms_ = 0;
};

// fill(at, entry) adds the terms of one entry.
template <class Fill>
Expected promised_sums(const SourceOp& op, bool is_exact, const std::vector<Expected>& inputs,
                       const formats::Shape& shape, Workers& workers, const Fill& fill) {
  if (!std::ranges::all_of(inputs, &Expected::is_exact) || !op.results.at(0).ends_with("f64>")) return {};
  Expected expected{is_exact ? "the exact contract" : "the standard contract",
                    formats::zeros(formats::Dtype::kF64, shape)};
  const auto nearest = expected.nearest.elements<double>();
  if (!is_exact)
    expected.enclosed = formats::allocate(nearest.size() * sizeof(Enclosure), "the bound of each entry");
  workers.for_each(std::ssize(nearest), [&](int64_t at) {
    ContractSum entry;
    fill(at, entry);
    nearest[at] = static_cast<double>(entry.value());
    if (!is_exact) expected.enclosures()[at] = entry.standard();
  });
  return expected;
}

}  // namespace kernelc::check
