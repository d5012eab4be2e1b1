// Long sums of products of doubles on the integer units, under the standard contract, whatever the data.
//
// The sum is 64 bits of fixed point that follows the largest term so far. Terms come in groups, so the point moves
// only once for a group, and a term costs three wide multiplications and seven simple instructions. Each is rounded
// to nearest, so errors don't pile up on one side. docs/internals/ozaki.md proves the bound.
#pragma once

#include "numerics/exact/binary64.hpp"
#include "numerics/exact/word_operations.hpp"

namespace kernelc::numerics {

// A shift by more than 63 gives the sign, which costs a GPU nothing.
#ifdef __CUDACC__
KC_HD int64_t shift_right_clamped(int64_t x, int count) {
  int64_t shifted;
  asm("shr.s64 %0, %1, %2;" : "=l"(shifted) : "l"(x), "r"(count));
  return shifted;
}
// The compiler would widen a limb once for all its products, and then multiply 64 bits by 64.
KC_HD int64_t multiply_wide(int32_t a, int32_t b) {
  int64_t product;
  asm("mul.wide.s32 %0, %1, %2;" : "=l"(product) : "r"(a), "r"(b));
  return product;
}
#else
KC_HD int64_t shift_right_clamped(int64_t x, int count) { return x >> lesser(count, 63); }
KC_HD int64_t multiply_wide(int32_t a, int32_t b) { return int64_t{a} * b; }
#endif

// (high · 2^32 + low) · 2^(exponent - 1084), where the integer's magnitude has exactly 62 bits, and is 1 too
// large.
struct Limbs {
  // A product's exponent is the sum of its operands'. Each of these outweighs any that stands before it, and the
  // first is so low that the limbs of a zero need not be 0.
  static constexpr int kOfZero = -(1 << 13);
  static constexpr int kOfInfinity = 1 << 14;
  static constexpr int kOfNan = 1 << 17;

  int32_t high;
  int32_t low;
  int32_t exponent;

  // Right for a normal number. For any other, the exponent is 0 or 2047.
  KC_HD static Limbs of_normal(uint64_t bits) {
    const auto upper = static_cast<uint32_t>(bits >> 32);
    const auto lower = static_cast<uint32_t>(bits);
    // The added 1 keeps it from being -2^31, which has no negative.
    const uint32_t low = lower * 512 + 1;
    const uint32_t high = funnel_right(1, funnel_left(upper, lower, 12), 3) + (low >> 31);
    const auto sign = static_cast<uint32_t>(static_cast<int32_t>(upper) >> 31 | 1);
    return {static_cast<int32_t>(high * sign), static_cast<int32_t>(low * sign),
            static_cast<int32_t>(upper * 2 >> 21)};
  }

  KC_HD static Limbs of(uint64_t bits) {
    const uint64_t size = bits & ~kSignBit;
    const int missing = greater(53 - bit_length(size), 0);
    Limbs x = of_normal((bits & kSignBit) | size << missing);
    x.exponent = size == 0              ? kOfZero
                 : size < kInfinityBits ? x.exponent - missing
                 : size > kInfinityBits ? kOfNan
                                        : kOfInfinity;
    return x;
  }
};

// Normal numbers pass one branch for them all, and zeros a second.
template <int Count>
KC_HD void to_limbs(const double (&numbers)[Count], Limbs (&limbs)[Count]) {
  uint32_t farthest = 0;
  KC_UNROLL
  for (int i = 0; i < Count; ++i) {
    limbs[i] = Limbs::of_normal(bits_of(numbers[i]));
    farthest = greater(farthest, static_cast<uint32_t>(limbs[i].exponent - 1));
  }
  if (farthest < 0x7FE) return;
  bool is_any_rare = false;
  KC_UNROLL
  for (int i = 0; i < Count; ++i) {
    if (is_zero(numbers[i])) {
      limbs[i].exponent = Limbs::kOfZero;
    } else {
      is_any_rare |= static_cast<uint32_t>(limbs[i].exponent - 1) >= 0x7FE;
    }
  }
  if (!is_any_rare) return;
  KC_UNROLL
  for (int i = 0; i < Count; ++i) limbs[i] = Limbs::of(bits_of(numbers[i]));
}

// Of the products a[i] · b[i].
template <int Count>
KC_HD int largest_exponent(const Limbs (&a)[Count], const Limbs (&b)[Count]) {
  int exponent = a[0].exponent + b[0].exponent;
  KC_UNROLL
  for (int i = 1; i < Count; ++i) exponent = greater(exponent, a[i].exponent + b[i].exponent);
  return exponent;
}

class RunningSum {
 public:
  // The terms that may be added after one call of make_room.
  static constexpr int kGroupTerms = 16;

  // A sum that nobody wants. No term moves it.
  KC_HD static RunningSum idle() {
    RunningSum sum;
    sum.top_ = kIdleTop;
    return sum;
  }
  KC_HD bool is_idle() const { return top_ >= kIdleTop; }

  // Whether a product with this exponent can change the sum.
  KC_HD bool feels(int exponent) const { return exponent + kProductBits >= top_; }

  // For a group of products, with the greatest of their exponents.
  KC_HD void make_room(int exponent) { move_to(greater(exponent + kSpareBits, top_with_room())); }

  KC_HD void add(const Limbs& a, const Limbs& b) {
    const int64_t middle = (multiply_wide(a.high, b.low) + multiply_wide(a.low, b.high)) >> 32;
    const int64_t term =
        shift_right_clamped(multiply_wide(a.high, b.high) + middle, top_ - a.exponent - b.exponent);
    sum_ += term + (term & 1);
  }

  template <int Count>
  KC_HD void add_group(const Limbs (&a)[Count], const Limbs (&b)[Count]) {
    static_assert(Count <= kGroupTerms);
    make_room(largest_exponent(a, b));
    KC_UNROLL
    for (int i = 0; i < Count; ++i) add(a[i], b[i]);
  }

  // Either order gives the same bits.
  KC_HD void merge(RunningSum other) {
    const int top = greater(top_with_room(), other.top_with_room());
    move_to(top);
    other.move_to(top);
    sum_ += other.sum_;
  }

  // Whether an operand was infinite and none was NaN. The terms' special_product then decides the sum.
  KC_HD bool met_infinity() const { return top_ >= Limbs::kOfInfinity / 3 && top_ < Limbs::kOfNan / 2; }

  // NaN if any operand was not finite.
  KC_HD double rounded() const {
    if (top_ >= Limbs::kOfInfinity / 3) return double_from(kNanBits);
    const auto bits = static_cast<uint64_t>(sum_);
    return round_to_double({sum_ < 0 ? -bits : bits, top_ - kUnitBias, sum_ < 0});
  }

 private:
  // The upper half of a product of limbs has at most this many bits.
  static constexpr int kProductBits = 60;
  // Even the largest term is shifted by so many, which leaves a group's sum 62 bits.
  static constexpr int kSpareBits = 2;
  static constexpr int kIdleTop = 4 * Limbs::kOfNan;
  static constexpr int kUnitBias = 2 * 1084 - 64;

  // The least top at which the sum lies in [-2^62, 2^62).
  KC_HD int top_with_room() const {
    return top_ + static_cast<int>((static_cast<uint32_t>(sum_ >> 32) + (1U << 30)) >> 31);
  }

  KC_HD void move_to(int top) {
    sum_ = shift_right_clamped(sum_, top - top_);
    top_ = top;
  }

  int64_t sum_ = 0;  // in units of 2^(top_ - kUnitBias)
  int top_ = -1024;  // below the exponent of any product but those of a zero, and far above theirs
};

}  // namespace kernelc::numerics
