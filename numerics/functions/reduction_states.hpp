// Reduction states: what a reduction or a scan keeps of its terms so far. Each has
//
//   add(term)      takes in one more term
//   merge(other)   takes in the terms of a state that was made apart
//   result()       the reduction of all its terms. That of a new state is the identity: adding it changes nothing
//
// A term is a double, a float, an int64_t or an int32_t.
#pragma once

#include "numerics/exact/binary64.hpp"

namespace kernelc::numerics {

template <class T>
concept IntegerTerm = requires(T x) { x << 1; };

// The fields of a float or a double.
template <class Real>
struct FloatFormat {
  using Bits = decltype(bits_of(Real{}));
  static constexpr int kFractionBits = sizeof(Real) == 8 ? 52 : 23;
  static constexpr int kBias = sizeof(Real) == 8 ? 1023 : 127;
  static constexpr Bits kSign = Bits{1} << (8 * sizeof(Bits) - 1);
  static constexpr Bits kInfinity = Bits{2 * kBias + 1} << kFractionBits;

  KC_HD static Real from(Bits bits) {
    if constexpr (sizeof(Real) == 8) {
      return double_from(bits);
    } else {
      return float_from(bits);
    }
  }
  KC_HD static int exponent_field(Real x) { return static_cast<int>((bits_of(x) & kInfinity) >> kFractionBits); }
  KC_HD static bool is_normal(Real x) { return exponent_field(x) != 0 && exponent_field(x) <= 2 * kBias; }
  KC_HD static bool is_zero(Real x) { return (bits_of(x) & ~kSign) == 0; }
  // For the exponent of a normal number.
  KC_HD static Real power_of_two(int exponent) {
    return from(static_cast<Bits>(exponent + kBias) << kFractionBits);
  }
};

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

// Integers wrap around.
template <IntegerTerm Integer>
struct SumState<Integer> {
  Integer sum = 0;

  KC_HD void add(Integer x) { sum = static_cast<Integer>(static_cast<uint64_t>(sum) + static_cast<uint64_t>(x)); }
  KC_HD void merge(const SumState& other) { add(other.sum); }
  KC_HD Integer result() const { return sum; }
};

// The product is value · 2^exponent, so it overflows or underflows only if the result does. Otherwise the order of
// the terms would decide: large and small terms in turn would give infinity in one thread, 0 in the next, and NaN.
template <class Real>
struct ProductState {
  using Format = FloatFormat<Real>;

  Real value = 1;
  int64_t exponent = 0;

  KC_HD void add(Real x) {
    const Real product = value * x;
    value = Format::is_normal(product) ? product : significand(value, exponent) * significand(x, exponent);
  }
  KC_HD void merge(const ProductState& other) {
    exponent += other.exponent;
    add(other.value);
  }
  KC_HD Real result() const {
    if (exponent == 0) return value;
    int64_t total = exponent;
    const Real scaled = significand(value, total);
    // Of the two multiplications only the second can round.
    const auto shift =
        static_cast<int>(lesser<int64_t>(greater<int64_t>(total, 2 - 2 * Format::kBias), 2 * Format::kBias));
    return scaled * Format::power_of_two(shift / 2) * Format::power_of_two(shift - shift / 2);
  }

 private:
  // Scales x to a magnitude from 1 to 2, and adds what it took out to `total`. Zero, infinity and NaN stay.
  KC_HD static Real significand(Real x, int64_t& total) {
    constexpr int kLift = 64;
    const bool is_subnormal = Format::exponent_field(x) == 0;
    const Real lifted = is_subnormal ? x * Format::power_of_two(kLift) : x;
    if (!Format::is_normal(lifted)) return x;
    total += Format::exponent_field(lifted) - Format::kBias - (is_subnormal ? kLift : 0);
    return Format::from((bits_of(lifted) & ~Format::kInfinity) | bits_of(Real{1}));
  }
};

template <IntegerTerm Integer>
struct ProductState<Integer> {
  Integer value = 1;

  KC_HD void add(Integer x) {
    value = static_cast<Integer>(static_cast<uint64_t>(value) * static_cast<uint64_t>(x));
  }
  KC_HD void merge(const ProductState& other) { add(other.value); }
  KC_HD Integer result() const { return value; }
};

// A NaN wins, and +0 is above -0. It compares integers, which leaves the FP64 units alone.
template <class Real, bool Highest>
struct ExtremumState {
  using Format = FloatFormat<Real>;
  using Bits = typename Format::Bits;
  static constexpr Bits kSign = Format::kSign;

  Bits key = kSign - 1 - Format::kInfinity;  // grows with the value, or for the lowest with its negative

  KC_HD void add(Real x) {
    const Bits bits = bits_of(x) ^ (Highest ? 0 : kSign);
    key = greater<Bits>(key, (bits & ~kSign) > Format::kInfinity ? ~Bits{0}
                             : (bits & kSign) != 0               ? ~bits
                                                                 : bits | kSign);
  }
  KC_HD void merge(const ExtremumState& other) { key = greater(key, other.key); }
  KC_HD Real result() const {
    return Format::from(((key & kSign) != 0 ? key ^ kSign : ~key) ^ (Highest ? 0 : kSign));
  }
};

template <IntegerTerm Integer, bool Highest>
struct ExtremumState<Integer, Highest> {
  // Grows with the value, or for the lowest with its complement. It starts at the type's least.
  Integer key = static_cast<Integer>(uint64_t{1} << (8 * sizeof(Integer) - 1));

  KC_HD void add(Integer x) { key = greater<Integer>(key, Highest ? x : ~x); }
  KC_HD void merge(const ExtremumState& other) { key = greater(key, other.key); }
  KC_HD Integer result() const { return Highest ? key : ~key; }
};

// The position of the highest or the lowest term, by NumPy's rules: a NaN wins, the two zeros are equal, and of
// equal terms the first wins. Each term comes with its position, so they may come in any order.
template <class T, bool Highest>
struct PositionState {
  ExtremumState<T, Highest> best;
  int64_t position = static_cast<int64_t>(~uint64_t{0} >> 1);

  KC_HD void add(T x, int64_t at) {
    if constexpr (!IntegerTerm<T>) x = FloatFormat<T>::is_zero(x) ? 0 : x;
    PositionState own{{}, at};
    own.best.add(x);
    merge(own);
  }
  // For the first `count` terms, which are one or more, at rising positions. Among those, plain comparisons can
  // pick the winner, and they take a quarter of the instructions of `add`.
  template <int N>
  KC_HD void add_run(const T (&terms)[N], int count, int64_t first, int64_t step) {
    T winner = terms[0];
    int place = 0;
    KC_UNROLL
    for (int i = 1; i < N; ++i) {
      // NOLINTNEXTLINE(misc-redundant-expression): it tests for NaN
      const bool loses = i >= count || winner != winner || (Highest ? terms[i] <= winner : terms[i] >= winner);
      winner = loses ? winner : terms[i];
      place = loses ? place : i;
    }
    add(winner, first + place * step);
  }
  KC_HD void merge(const PositionState& other) {
    if (other.best.key > best.key || (other.best.key == best.key && other.position < position)) *this = other;
  }
  KC_HD int64_t result() const { return position; }
};

template <class State>
concept TakesPositions = requires(State state) { state.position; };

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
