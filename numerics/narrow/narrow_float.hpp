// The floating-point types narrower than f32, as bits. Widening is exact, and narrowing rounds once, to nearest
// even.
#pragma once

#include "numerics/portable.hpp"

namespace kernelc::numerics {

// What a format does at the top of its range.
enum class Overflow {
  kToInfinity,
  kSaturates,            // as PTX's .satfinite: an infinity becomes the largest finite value too
  kSaturatesNoInfinity,  // and the top exponent holds numbers, but for one NaN
};

namespace narrow_detail {

inline constexpr int kDoubleFractionBits = 52;
inline constexpr int kDoubleBias = 1023;
inline constexpr uint64_t kDoubleInfinity = uint64_t{0x7FF} << kDoubleFractionBits;
inline constexpr uint64_t kDoubleSign = uint64_t{1} << 63;
inline constexpr int kFloatFractionBits = 23;
inline constexpr int kFloatBias = 127;
inline constexpr uint32_t kFloatInfinity = 0x7F800000;
inline constexpr uint32_t kFloatNan = 0x7FC00000;

// The code of the nearest magnitude, in a format whose exponent has no upper end. Infinity counts as 2^1024.
KC_HD uint32_t nearest_code(uint64_t magnitude, int fraction_bits, int least_exponent) {
  const int exponent = static_cast<int>(magnitude >> kDoubleFractionBits) - kDoubleBias;
  const int dropped = kDoubleFractionBits - fraction_bits + greater(least_exponent - exponent, 0);
  if (dropped > kDoubleFractionBits + 1) return 0;
  const uint64_t hidden = uint64_t{1} << kDoubleFractionBits;
  const uint64_t significand = (magnitude & (hidden - 1)) | hidden;
  const uint64_t below_half = (uint64_t{1} << (dropped - 1)) - 1;
  const uint64_t rounded = (significand + below_half + ((significand >> dropped) & 1)) >> dropped;
  // The hidden bit, and a carry out of the fraction, each add one to the exponent.
  return (static_cast<uint32_t>(greater(exponent - least_exponent, 0)) << fraction_bits) +
         static_cast<uint32_t>(rounded);
}

}  // namespace narrow_detail

template <class Bits, int ExponentBits, int FractionBits, Overflow AtTop>
struct NarrowFloat {
  static constexpr int kBias = (1 << (ExponentBits - 1)) - 1;
  static constexpr uint32_t kSign = 1U << (ExponentBits + FractionBits);
  static constexpr uint32_t kNan = kSign - 1;
  static constexpr uint32_t kLargest = kNan - (AtTop == Overflow::kSaturatesNoInfinity ? 1 : 1U << FractionBits);

  Bits bits;

  // A float widens to double exactly, so this serves both.
  KC_HD static NarrowFloat nearest(double x) {
    using namespace narrow_detail;
    const uint64_t magnitude = bits_of(x) & ~kDoubleSign;
    const uint32_t limit = AtTop == Overflow::kToInfinity ? kLargest + 1 : kLargest;
    const uint32_t code =
        magnitude > kDoubleInfinity ? kNan : lesser(nearest_code(magnitude, FractionBits, 1 - kBias), limit);
    return {static_cast<Bits>(magnitude == bits_of(x) ? code : code | kSign)};
  }

  KC_HD float to_float() const { return float_from(((bits & kSign) == 0 ? 0 : 1U << 31) | float_magnitude()); }

 private:
  // Only integers are used, so a flush-to-zero mode changes nothing.
  KC_HD uint32_t float_magnitude() const {
    using namespace narrow_detail;
    uint32_t code = bits & kNan;
    if (code == kNan) return kFloatNan;
    if (code > kLargest) return code == kLargest + 1 ? kFloatInfinity : kFloatNan;
    int rebias = kFloatBias - kBias;
    if (code == 0) return 0;
    if (rebias > 0) {
      // A subnormal here is normal in a float.
      const int shift = greater(FractionBits + 1 - bit_length(code), 0);
      code <<= shift;
      rebias -= shift;
    }
    return (code << (kFloatFractionBits - FractionBits)) + (static_cast<uint32_t>(rebias) << kFloatFractionBits);
  }
};

using F16 = NarrowFloat<uint16_t, 5, 10, Overflow::kToInfinity>;
using BF16 = NarrowFloat<uint16_t, 8, 7, Overflow::kToInfinity>;
using E5M2 = NarrowFloat<uint8_t, 5, 2, Overflow::kSaturates>;
using E4M3 = NarrowFloat<uint8_t, 4, 3, Overflow::kSaturatesNoInfinity>;

// The scale of an MX block: 2^(bits - 127), with no sign and no zero.
struct E8M0 {
  static constexpr uint32_t kNan = 0xFF;

  uint8_t bits;

  // Saturates at both ends, so zero gives 2^-127. A tie goes up, to the even significand 2. A negative gives NaN.
  KC_HD static E8M0 nearest(double x) {
    using namespace narrow_detail;
    const uint64_t magnitude = bits_of(x) & ~kDoubleSign;
    if (x < 0 || magnitude > kDoubleInfinity) return {kNan};
    const uint32_t code = nearest_code(magnitude, 0, -kFloatBias);
    return {static_cast<uint8_t>(lesser(greater(code, 1U), uint32_t{kNan}) - 1)};
  }

  KC_HD float to_float() const {
    using namespace narrow_detail;
    if (bits == kNan) return float_from(kFloatNan);
    return float_from(bits == 0 ? 1U << (kFloatFractionBits - 1) : uint32_t{bits} << kFloatFractionBits);
  }
};

}  // namespace kernelc::numerics
