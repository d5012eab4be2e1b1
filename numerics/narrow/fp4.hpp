// FP4 values and their scales. Every backend takes them from here, so all quantise to the same bits.
//
// A value is E2M1: a sign bit, and the code of 0, 0.5, 1, 1.5, 2, 3, 4 or 6. A byte holds two, the first in its low
// half. MXFP4 has an E8M0 scale for 32 values. NVFP4 has an E4M3 scale for 16, which a *tensor scale* multiplies.
#pragma once

#include "numerics/narrow/block_scales.hpp"

namespace kernelc::numerics {

inline constexpr int kNvBlock = 16;
inline constexpr float kLargestFp4 = 6;

// Of the low four bits.
KC_HD float fp4_value(uint32_t code) {
  constexpr uint32_t kHalves = 0xC8643210;
  const float size = 0.5F * static_cast<float>(kHalves >> (code & 7) * 4 & 15);
  return float_from(bits_of(size) | (code & 8) << 28);
}

// The nearest value, with ties to the even code. It saturates. There is no NaN, which gives 0.
KC_HD uint32_t fp4_code(float x) {
  const float size = float_from(bits_of(x) & 0x7FFFFFFF);
  const auto one_if = [](bool holds) { return static_cast<uint32_t>(holds); };
  return one_if(size > 0.25F) + one_if(size >= 0.75F) + one_if(size > 1.25F) + one_if(size >= 1.75F) +
         one_if(size > 2.5F) + one_if(size >= 3.5F) + one_if(size > 5) + 8 * (one_if(size >= 0) & bits_of(x) >> 31);
}

// `block` is the number of values that share the scale, which tells the format.
KC_HD float fp4_scale_value(int block, uint8_t bits) {
  return block == kMxBlock ? E8M0{bits}.to_float() : E4M3{bits}.to_float();
}

// `largest` is the tensor's largest finite magnitude. The floor keeps every block's multiplier finite.
KC_HD float nvfp4_tensor_scale(float largest) {
  return largest == 0 ? 1 : greater(largest / (kLargestFp4 * Fp8Range<E4M3>::kLargest), 0x1p-117F);
}

// In both, `largest` is as mx_scale takes it, and a block with a NaN or an infinity gets a scale of NaN.
KC_HD BlockScale<uint8_t> mxfp4_scale(uint32_t largest, MxRounding rounding) {
  using namespace narrow_detail;
  if (largest >= kFloatInfinity) return {E8M0::kNan, float_from(kFloatNan)};
  // The format ends at 1.5 times 2^2, so this carries into the exponent exactly above that.
  constexpr uint32_t kCarryAboveLargest = 0x3FFFFF;
  const uint32_t raised = rounding == MxRounding::kUp ? largest + kCarryAboveLargest : largest;
  const int byte = greater(static_cast<int>(raised >> kFloatFractionBits) - 2, 0);
  return {static_cast<uint8_t>(byte),
          float_from(static_cast<uint32_t>(2 * kFloatBias - byte) << kFloatFractionBits)};
}

KC_HD BlockScale<uint8_t> nvfp4_scale(uint32_t largest, float tensor_scale) {
  using namespace narrow_detail;
  if (largest >= kFloatInfinity) return {E4M3::kNan, float_from(kFloatNan)};
  const E4M3 scale = E4M3::nearest(float_from(largest) / (kLargestFp4 * tensor_scale));
  return {scale.bits, scale.bits == 0 ? 0 : 1 / (scale.to_float() * tensor_scale)};
}

}  // namespace kernelc::numerics
