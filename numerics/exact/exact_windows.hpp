// Parts of a long accumulator that fit in registers. Most data never needs more than these.
#pragma once

#include "numerics/exact/long_accumulator.hpp"

namespace kernelc::numerics {

// Collects the terms whose exponents lie in a range of 32, which follows the largest so far. Others, and what it
// holds when it moves, go to the long accumulator through add(index, amount).
template <bool OfProducts>
class MovingWindow {
 public:
  // b is read only for products. Both are finite.
  template <class Add>
  KC_HD void take(const Finite& a, const Finite& b, const Add& add) {
    const uint64_t low = OfProducts ? a.mantissa * b.mantissa : a.mantissa;
    const uint64_t high = OfProducts ? multiply_high(a.mantissa, b.mantissa) : 0;
    const int exponent = OfProducts ? a.exponent + b.exponent : a.exponent;
    if (static_cast<uint32_t>(exponent - exponent_) >= kSpan) {
      if ((low | high) == 0) return;
      if (exponent < exponent_) return OfProducts ? for_each_digit(a, b, add) : for_each_digit(a, add);
      empty(add);
      exponent_ = greater(exponent + kHeadroom - (kSpan - 1), int{kAccumulatorExponent});
    }
    for_each_piece<kDigits>(low, high, exponent - exponent_, a.negative != (OfProducts && b.negative),
                            [&](int i, int64_t amount) { digits_[i] += amount; });
  }

  template <class Add>
  KC_HD void empty(const Add& add) {
    KC_UNROLL
    for (int i = 0; i < kDigits; ++i) {
      const bool negative = digits_[i] < 0;
      for_each_digit({static_cast<uint64_t>(negative ? -digits_[i] : digits_[i]), exponent_ + 32 * i, negative},
                     add);
      digits_[i] = 0;
    }
  }

 private:
  static constexpr int kDigits = OfProducts ? 5 : 3;
  static constexpr int kSpan = 32;
  static constexpr int kHeadroom = OfProducts ? 5 : 3;

  int64_t digits_[kDigits] = {};
  int exponent_ = kAccumulatorExponent;
};

// The whole of a sum of fewer than 2^22 products, if each is within 2^±63 of the first that is not zero.
class ShortSum {
 public:
  KC_HD void take(double left, double right) {
    const Finite a = decompose(left);
    const Finite b = decompose(right);
    is_whole_ = is_whole_ && is_finite(left) && is_finite(right);
    if (a.mantissa == 0 || b.mantissa == 0) return;
    if (exponent_ == kUnset) exponent_ = a.exponent + b.exponent - kSpan / 2;
    const int shift = a.exponent + b.exponent - exponent_;
    is_whole_ = is_whole_ && static_cast<uint32_t>(shift) < kSpan;
    Wide<kLimbs> term{};
    for_each_piece<5>(a.mantissa * b.mantissa, multiply_high(a.mantissa, b.mantissa), shift & 31, false,
                      [&](int i, int64_t piece) { term.limb[i] = static_cast<uint32_t>(piece); });
    KC_UNROLL
    for (int step = 1; step <= 2; ++step) {
      KC_UNROLL
      for (int i = kLimbs - 1; i >= 0; --i) {
        if ((shift & (32 * step)) != 0) term.limb[i] = i >= step ? term.limb[i - step] : 0;
      }
    }
    sum_ = add(sum_, negate_if(a.negative != b.negative, term));
  }

  KC_HD bool is_whole() const { return is_whole_; }

  KC_HD double rounded() const {
    Finite leading = leading_bits(sum_);
    leading.exponent += exponent_;
    return round_to_double(leading);
  }

 private:
  static constexpr int kLimbs = 8;
  static constexpr int kSpan = 128;
  static constexpr int kUnset = 1 << 20;

  Wide<kLimbs> sum_{};
  int exponent_ = kUnset;
  bool is_whole_ = true;
};

}  // namespace kernelc::numerics
