// Sums of products, and how far a backend's may be from them.
#pragma once

#include <cmath>

#include "tools/kernelc/check/plain/value.hpp"

namespace kernelc::check::plain {

struct Sum {
  Real value = 0;
  Real magnitude = 0;
  int64_t terms = 0;

  void add(Real term) {
    value += term;
    magnitude += std::abs(term);
    ++terms;
  }

  // A typical error, not a bound. Where terms have one sign the roundings may too, and add up with their count.
  Real allowance(Real roundoff) const { return roundoff * (2 * magnitude + terms / 32.0L * std::abs(value)); }
};

// A tensor as rows along its last axis. Double is precise enough for all but f64, and many times as fast.
class Rows {
 public:
  explicit Rows(const Value& value) : wide_(value), length_(value.shape().back()) {
    if (value.dtype() != Dtype::kF64) narrow_.assign(&value[0], &value[value.count()]);
  }

  Sum dot(int64_t row, const Rows& other, int64_t other_row) const {
    return dot(row, other, other_row, 0, length_);
  }

  Sum dot(int64_t row, const Rows& other, int64_t other_row, int64_t first, int64_t end) const {
    const int64_t mine = row * length_ + first;
    const int64_t theirs = other_row * other.length_ + first;
    return narrow_.empty() || other.narrow_.empty() ? add_up(&wide_[mine], &other.wide_[theirs], end - first)
                                                    : add_up(&narrow_[mine], &other.narrow_[theirs], end - first);
  }

 private:
  template <class T>
  static Sum add_up(const T* left, const T* right, int64_t terms) {
    T value = 0;
    T magnitude = 0;
#pragma omp simd reduction(+ : value, magnitude) simdlen(8)
    for (int64_t term = 0; term < terms; ++term) {
      value += left[term] * right[term];
      magnitude += std::abs(left[term] * right[term]);
    }
    return {value, magnitude, terms};
  }

  Value wide_;
  std::vector<double> narrow_;
  int64_t length_;
};

// Turns scores into the numerators of their softmax, and gives the largest score and the denominator.
struct Softmax {
  explicit Softmax(std::span<Real> scores, Real sink = -INFINITY) : largest(sink) {
    for (const Real score : scores) largest = std::fmax(largest, score);
    const Real shift = largest == -INFINITY ? 0 : largest;
    total = std::exp(sink - shift);
    for (Real& score : scores) total += score = std::exp(score - shift);
  }

  // A row with nothing to attend to gives zeros.
  Real share(Real numerator) const { return total == 0 ? 0 : numerator / total; }

  Real largest;
  Real total = 0;
};

// Of a score, for its own sum and for the exponential that is taken of it.
inline Real score_allowance(const Sum& sum, Real scale, Real roundoff) {
  return std::abs(scale) * sum.allowance(roundoff) + 4 * roundoff;
}

}  // namespace kernelc::check::plain
