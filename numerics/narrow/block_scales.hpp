// The scales of FP8 blocks. Every backend takes them from here, so all quantise to the same bits.
#pragma once

#include "numerics/narrow/narrow_float.hpp"

namespace kernelc::numerics {

enum class MxRounding { kUp, kFloor };

inline constexpr int kMxBlock = 32;
inline constexpr int kScaleBlock = 128;

template <class Fp8>
struct Fp8Range;

template <>
struct Fp8Range<E4M3> {
  static constexpr float kLargest = 448;
  static constexpr int kTopExponent = 8;
};

template <>
struct Fp8Range<E5M2> {
  static constexpr float kLargest = 57344;
  static constexpr int kTopExponent = 15;
};

// A value x of the block is stored as the FP8 number nearest to x * multiplier, or as NaN if x is not finite.
template <class Scale>
struct BlockScale {
  Scale scale;
  float multiplier;
};

// `largest` is the block's largest finite magnitude. Scale and multiplier are both normal numbers.
template <class Fp8>
KC_HD BlockScale<float> float_scale(float largest) {
  const float scale = largest == 0 ? 1 : greater(largest / Fp8Range<Fp8>::kLargest, 0x1p-126F);
  return {scale, 1 / scale};
}

// `largest` is the bits of the block's largest magnitude, in which order NaN lies above infinity. A block that
// holds either gets NaN for its scale, its multiplier and so all its values.
template <class Fp8>
KC_HD BlockScale<E8M0> mx_scale(uint32_t largest, MxRounding rounding) {
  using namespace narrow_detail;
  if (largest >= kFloatInfinity) return {{E8M0::kNan}, float_from(kFloatNan)};
  // Both formats end at 1.75 times a power of two, so this carries into the exponent exactly above that.
  constexpr uint32_t kCarryAboveLargest = 0x1FFFFF;
  const uint32_t raised = rounding == MxRounding::kUp ? largest + kCarryAboveLargest : largest;
  const int byte = greater(static_cast<int>(raised >> kFloatFractionBits) - Fp8Range<Fp8>::kTopExponent, 0);
  return {{static_cast<uint8_t>(byte)},
          float_from(static_cast<uint32_t>(2 * kFloatBias - byte) << kFloatFractionBits)};
}

}  // namespace kernelc::numerics
