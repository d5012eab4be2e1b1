// What a reduction keeps of its terms so far. `Real` is float or double. States made apart can be merged.
#pragma once

#include "numerics/exact/binary64.hpp"

namespace kernelc::numerics {

template <class Real>
struct SumState {
  Real sum = 0;

  KC_HD void add(Real x) { sum += x; }
  KC_HD void add_product(Real a, Real b) { sum = fused_multiply_add(a, b, sum); }
  KC_HD void merge(const SumState& other) { sum += other.sum; }
  KC_HD Real result() const { return sum; }
};

// Compensated: Knuth's two-sum finds each addition's error exactly.
template <>
struct SumState<float> {
  float sum = 0;
  float lost = 0;

  KC_HD void add(float x) {
    const float total = sum + x;
    const float taken = total - sum;
    lost += (sum - (total - taken)) + (x - taken);
    sum = total;
  }
  KC_HD void add_product(float a, float b) { add(a * b); }
  KC_HD void merge(const SumState& other) {
    add(other.sum);
    lost += other.lost;
  }
  // An infinite sum leaves a NaN in what was lost.
  KC_HD float result() const { return lost == lost ? sum + lost : sum; }
};

// A NaN wins, and +0 is above -0. It compares integers, which leaves the FP64 units alone.
template <class Real, bool Highest>
struct ExtremumState {
  using Bits = decltype(bits_of(Real{}));
  static constexpr Bits kSign = Bits{1} << (8 * sizeof(Bits) - 1);
  static constexpr auto kInfinity = static_cast<Bits>(sizeof(Real) == 8 ? kInfinityBits : 0x7F800000);

  Bits key = kSign - 1 - kInfinity;  // grows with the value, or for the lowest with its negative

  KC_HD void add(Real x) {
    const Bits bits = bits_of(x) ^ (Highest ? 0 : kSign);
    key = greater<Bits>(key, (bits & ~kSign) > kInfinity ? ~Bits{0} : (bits & kSign) != 0 ? ~bits : bits | kSign);
  }
  KC_HD void merge(const ExtremumState& other) { key = greater(key, other.key); }
  KC_HD Real result() const {
    const Bits bits = ((key & kSign) != 0 ? key ^ kSign : ~key) ^ (Highest ? 0 : kSign);
    if constexpr (sizeof(Real) == 8) {
      return double_from(bits);
    } else {
      return float_from(bits);
    }
  }
};

// A 2-norm in one pass, by Blue's method: very large and very small terms are scaled, and summed apart.
template <class Real>
struct NormState {
  static constexpr bool kIsDouble = sizeof(Real) == 8;
  // Squares between these are normal numbers, and 2^40 of them don't overflow.
  static constexpr auto kSmall = static_cast<Real>(kIsDouble ? 0x1p-450 : 0x1p-40);
  static constexpr auto kLarge = static_cast<Real>(kIsDouble ? 0x1p450 : 0x1p40);
  static constexpr auto kScale = static_cast<Real>(kIsDouble ? 0x1p600 : 0x1p88);

  SumState<Real> small;  // of squares of terms times kScale
  SumState<Real> middle;
  SumState<Real> large;  // of squares of terms over kScale

  KC_HD void add(Real x) {
    const auto size = bits_of(x) << 1;
    if (size == 0 || (size >= bits_of(kSmall) << 1 && size <= bits_of(kLarge) << 1))
      return middle.add_product(x, x);
    if (size < bits_of(kSmall) << 1) return small.add_product(x * kScale, x * kScale);
    large.add_product(x * (1 / kScale), x * (1 / kScale));
  }
  KC_HD void merge(const NormState& other) {
    small.merge(other.small);
    middle.merge(other.middle);
    large.merge(other.large);
  }
  KC_HD Real result() const {
    const auto shrunk = [](Real sum) { return sum * (1 / kScale) * (1 / kScale); };
    if (large.result() != 0) return square_root(large.result() + shrunk(middle.result())) * kScale;
    if (middle.result() != 0) return square_root(middle.result() + shrunk(small.result()));
    return square_root(small.result()) * (1 / kScale);
  }
};

}  // namespace kernelc::numerics
