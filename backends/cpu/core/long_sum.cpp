#include "backends/cpu/core/long_sum.hpp"

namespace kernelc::cpu {
namespace {

// Fewer terms are added sooner one by one.
constexpr int64_t kLeastPeeled = 16;

}  // namespace

void LongSum::clear() {
  for (int i = first_; i < end_; ++i) digits_[i] = 0;
  first_ = numerics::kAccumulatorDigits;
  end_ = 0;
  specials_ = 0;
}

void LongSum::add(double x) {
  if (numerics::is_finite(x)) return numerics::for_each_digit(numerics::decompose(x), adder());
  specials_ |= numerics::special_product(x, 1);
}

void LongSum::add_product(double a, double b) {
  specials_ |= numerics::add_term(a, numerics::kLeastExponent, b, numerics::kLeastExponent, adder());
}

void LongSum::add(const SolverKernels& kernels, const double* terms, int64_t count) {
  // Each pass takes 82 bits of the range. Past a few, single terms cost less.
  constexpr int kMostPasses = 4;
  alignas(64) double rest[kPeeledTerms];
  for (int pass = 0; pass < kMostPasses && count >= kLeastPeeled; ++pass) {
    const Peeled peeled = kernels.peel(terms, count, rest, pass == 0 ? terms + count : rest);
    if (peeled.taken == Peeled::kNone) break;
    for (const double sum : peeled.sums) add(sum);
    if (peeled.taken == Peeled::kAll) return;
    terms = rest;
  }
  for (int64_t i = 0; i < count; ++i) add(terms[i]);
}

void LongSum::add_products(const SolverKernels& kernels, const double* a, const double* b, int64_t count) {
  alignas(64) double halves[2][kPeeledTerms];
  if (count >= kLeastPeeled && kernels.split_products(a, b, count, halves[0], halves[1])) {
    for (const double* half : halves) add(kernels, half, count);
    return;
  }
  for (int64_t i = 0; i < count; ++i) add_product(a[i], b[i]);
}

void LongSum::merge(const LongSum& other) {
  for (int i = other.first_; i < other.end_; ++i) adder()(i, other.digits_[i]);
  specials_ |= other.specials_;
}

double LongSum::rounded() const {
  if (specials_ != 0) return numerics::special_sum(specials_);
  return numerics::round_to_double(numerics::leading_digits(digits_, first_, end_));
}

double LongSum::rounded_root() const {
  if (specials_ != 0) return numerics::special_sum(specials_);
  return numerics::rounded_root(numerics::leading_digits(digits_, first_, end_));
}

}  // namespace kernelc::cpu
