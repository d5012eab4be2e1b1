// The arithmetic of the dense solves' leaves, with the same bits on every backend.
//
// An entry takes its terms one at a time, by add_product, in the order of k, and is divided last. Nothing is summed
// apart and added later, so no blocking changes a bit.
//
//   LU         a[i, j] - Σ l[i, k] · u[k, j]          for k < min(i, j), over u[j, j] if i > j
//   Cholesky   a[i, j] - Σ l[i, k] · conj(l[j, k])    for k < j, over l[j, j] if i > j
//   solve      x[i]    - Σ a[i, k] · x[k]             for k < i, over a[i, i]
//   multiply   -0      + Σ a[i, k] · x[k]             for k ≤ i; a unit diagonal adds x[i] itself
//
// An upper triangle is a lower one whose rows and columns are counted from the end.
#pragma once

#include "numerics/exact/binary64.hpp"

namespace kernelc::numerics {

#ifdef __CUDACC__
KC_HD float fused_multiply_add(float a, float b, float c) { return __fmaf_rn(a, b, c); }
#else
KC_HD float fused_multiply_add(float a, float b, float c) { return __builtin_fmaf(a, b, c); }
#endif

template <class Real>
struct RealFormat;

template <>
struct RealFormat<double> {
  using Bits = int64_t;
  static constexpr int kFractionBits = 52;
  static constexpr int kBias = 1023;
  static constexpr Bits kMagnitude = 0x7FFFFFFFFFFFFFFF;
  static constexpr Bits kInfinity = kInfinityBits;
  KC_HD static double from(Bits bits) { return double_from(bits); }
  KC_HD static double nan() { return double_from(kNanBits); }
};

template <>
struct RealFormat<float> {
  using Bits = int32_t;
  static constexpr int kFractionBits = 23;
  static constexpr int kBias = 127;
  static constexpr Bits kMagnitude = 0x7FFFFFFF;
  static constexpr Bits kInfinity = 0x7F800000;
  KC_HD static float from(Bits bits) { return float_from(bits); }
  KC_HD static float nan() { return float_from(0x7FC00000); }
};

// The bits of |x|, which are in the order of the magnitudes.
template <class Real>
KC_HD auto magnitude_bits(Real x) {
  return static_cast<typename RealFormat<Real>::Bits>(bits_of(x) & RealFormat<Real>::kMagnitude);
}

// Every NaN is stored with the same bits.
template <class Real>
KC_HD Real with_one_nan(Real x) {
  return magnitude_bits(x) > RealFormat<Real>::kInfinity ? RealFormat<Real>::nan() : x;
}

// A real number, or the two parts of a complex one. On the CPU, `Real` may be a vector.
template <class Real, int Parts>
struct DenseEntry {
  using Part = Real;
  static constexpr int kParts = Parts;

  KC_HD DenseEntry operator-() const {
    DenseEntry negated;
    for (int i = 0; i < Parts; ++i) negated.part[i] = -part[i];
    return negated;
  }

  KC_HD DenseEntry conjugate() const {
    DenseEntry result = *this;
    if constexpr (Parts == 2) result.part[1] = -part[1];
    return result;
  }

  KC_HD DenseEntry operator+(const DenseEntry& other) const {
    DenseEntry sum;
    for (int i = 0; i < Parts; ++i) sum.part[i] = part[i] + other.part[i];
    return sum;
  }

  Real part[Parts];
};

// c + a · b. To subtract, negate either a or b: the bits are the same.
template <class Entry>
KC_HD Entry add_product(Entry c, const Entry& a, const Entry& b) {
  c.part[0] = fused_multiply_add(a.part[0], b.part[0], c.part[0]);
  if constexpr (Entry::kParts == 2) {
    c.part[0] = fused_multiply_add(-a.part[1], b.part[1], c.part[0]);
    c.part[1] = fused_multiply_add(a.part[0], b.part[1], c.part[1]);
    c.part[1] = fused_multiply_add(a.part[1], b.part[0], c.part[1]);
  }
  return c;
}

// The pivot is the first entry with the largest key: the bits of |re| + |im|, with every NaN just above infinity.
// A key of 0 is a pivot that fails.
template <class Real, int Parts>
KC_HD auto pivot_key(const DenseEntry<Real, Parts>& x) {
  using Format = RealFormat<Real>;
  auto bits = magnitude_bits(x.part[0]);
  if constexpr (Parts == 2) bits = magnitude_bits(Format::from(bits) + Format::from(magnitude_bits(x.part[1])));
  return lesser(bits, Format::kInfinity + 1);
}

// What Cholesky leaves on the diagonal.
template <class Real>
struct CholeskyPivot {
  KC_HD explicit CholeskyPivot(Real square) : fails(!(square > 0)), root(fails ? square : square_root(square)) {}

  bool fails;
  Real root;
};

// Divides many entries by one. It takes no reciprocal, which could overflow, and would round twice.
//
// A complex divisor goes by Smith's method, after both sides are scaled by the power of two that takes its larger
// part to [1/4, 1/2). No step then overflows unless the quotient does, and subnormal divisors keep their digits.
template <class Real, int Parts>
class DenseDivisor {
 public:
  KC_HD explicit DenseDivisor(const DenseEntry<Real, Parts>& divisor) : denominator_(divisor.part[0]) {
    if constexpr (Parts == 2) {
      using Format = RealFormat<Real>;
      using Bits = typename Format::Bits;
      const Real re = divisor.part[0];
      const Real im = divisor.part[1];
      if (magnitude_bits(im) == 0) return;
      const bool re_is_larger = magnitude_bits(re) >= magnitude_bits(im);
      const Real larger = re_is_larger ? re : im;
      const Real ratio = (re_is_larger ? im : re) / larger;
      const Bits exponent = magnitude_bits(larger) >> Format::kFractionBits;
      scale_ = Format::from(greater<Bits>(2 * Format::kBias - 2 - exponent, 1) << Format::kFractionBits);
      re_ = re_is_larger ? 1 : ratio;
      im_ = re_is_larger ? ratio : 1;
      denominator_ = fused_multiply_add(re * scale_, re_, im * scale_ * im_);
    }
  }

  template <class Value>
  KC_HD DenseEntry<Value, Parts> divide(DenseEntry<Value, Parts> x) const {
    if constexpr (Parts == 2) {
      if (magnitude_bits(scale_) != 0) {
        const Value re = x.part[0] * Value(scale_);
        const Value im = x.part[1] * Value(scale_);
        x.part[0] = fused_multiply_add(re, Value(re_), im * Value(im_));
        x.part[1] = fused_multiply_add(im, Value(re_), re * Value(-im_));
      }
    }
    for (int i = 0; i < Parts; ++i) x.part[i] = x.part[i] / Value(denominator_);
    return x;
  }

 private:
  Real denominator_;
  Real scale_ = 0;  // 0 for a real divisor
  // The divisor over its larger part.
  Real re_ = 0;
  Real im_ = 0;
};

// A matrix's status after a leaf whose first pivot is `first`. `failed` counts from 1 within the leaf, or is 0.
// True if this is the matrix's first failure.
KC_HD bool update_solve_status(int32_t& status, int64_t first, int64_t failed) {
  if (first != 0 && status != 0) return false;
  status = failed == 0 ? 0 : static_cast<int32_t>(first + failed);
  return failed != 0;
}

}  // namespace kernelc::numerics
