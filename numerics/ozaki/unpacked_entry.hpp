// What scale_entry and magnitude_digit compute, without branches and in few instructions. Both shift one mantissa
// to the right.
#pragma once

#include "numerics/exact/word_operations.hpp"
#include "numerics/ozaki/choice.hpp"

namespace kernelc::numerics {

// Under such a budget, a scaled entry fits in two limbs.
inline constexpr int kTwoLimbBudget = 62 * kBit;

// A RowScale's two shifts, as distances by which to move a mantissa whose place is 0.
struct RowShifts {
  KC_HD explicit RowShifts(const RowScale& scale) {
    constexpr int kUnscaled = 1083;
    // Further than any exponent brings back, so that even infinities and NaN become zeros.
    constexpr int kOutOfReach = 4096;
    const bool usable = (scale.flags & RowScale::kUnusable) == 0;
    to_integer = usable ? kUnscaled - scale.shift : kOutOfReach;
    to_magnitude = usable ? kUnscaled - scale.magnitude_shift : kOutOfReach;
  }

  int to_integer;
  int to_magnitude;
};

// An entry is ±mantissa · 2^(place - 1083), with the mantissa below 2^62.
//
// No row is scaled by more than 2^1078, so a subnormal entry always moves to the right, and need not be normalised.
class UnpackedEntry {
 public:
  UnpackedEntry() = default;

  KC_HD explicit UnpackedEntry(double entry, bool negated = false) {
    const auto [low, high] = words_of(entry);
    place_ = greater(static_cast<int>(high >> 20 & 0x7FF) - 1, 0);
    // Of a normal number's exponent field, this leaves the leading one. The shift drops the sign.
    mantissa_ = join_words(high - (static_cast<uint32_t>(place_) << 20), low) << 9;
    negative_ = (static_cast<int32_t>(high) < 0) != negated;
  }

  KC_HD bool is_zero() const { return mantissa_ == 0; }

  // As magnitude_digit.
  KC_HD uint32_t magnitude(const RowShifts& row, uint32_t limit) const {
    return static_cast<uint32_t>(lesser<uint64_t>(mantissa_ >> clamped(row.to_magnitude - place_), limit));
  }

  // As scale_entry, if that is below 2^62. Otherwise it is the leading part, which lifted() moves into place.
  KC_HD int64_t rounded(const RowShifts& row) const {
    const int dropped = clamped(row.to_integer - place_);
    const uint64_t under_half = ((uint64_t{1} << 62) - 1) >> (63 - dropped);
    const uint32_t odd = static_cast<uint32_t>(mantissa_ >> dropped) & 1;
    const auto size = static_cast<int64_t>((mantissa_ + under_half + odd) >> dropped);
    return negative_ ? -size : size;
  }

  // The integer plus 2^(32 · Limbs - 1), which is never negative.
  template <int Limbs>
  KC_HD Wide<Limbs> lifted(const RowShifts& row) const {
    constexpr uint32_t kLift = uint32_t{1} << 31;
    const int64_t integer = rounded(row);
    const auto low = static_cast<uint32_t>(integer);
    const auto high = static_cast<uint32_t>(integer >> 32);
    if constexpr (Limbs == 2) {
      return {{low, high ^ kLift}};
    } else {
      static_assert(Limbs == 3 && kMaxBudget <= kTwoLimbBudget + 32 * kBit);
      const int rise = greater(place_ - row.to_integer, 0);
      return {{funnel_left(low, 0, rise), funnel_left(high, low, rise),
               funnel_left(static_cast<uint32_t>(integer >> 63), high, rise) ^ kLift}};
    }
  }

 private:
  KC_HD static int clamped(int distance) { return greater(lesser(distance, 63), 0); }

  uint64_t mantissa_;
  int place_;
  bool negative_;
};

}  // namespace kernelc::numerics
