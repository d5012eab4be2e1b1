// What the recipes do to a tensor.
#pragma once

#include <string>

#include "tools/kernelc/check/plain/value.hpp"

namespace kernelc::check::plain {

// FP8 units before Blackwell keep 14 bits of a partial sum. Those sums are short, and then move to f32.
inline constexpr Real kFp8SumRoundoff = 0x1p-15L;

// The operand with the error that the recipe gives it. Its last axis is the summed one.
Value as_quantized(const Value& operand, const std::string& recipe, Dtype format, int64_t block_rows = 1);
// The same for the b of a product, which alone the FP4 recipes change.
Value as_quantized_weights(const Value& weights, const std::string& recipe);

}  // namespace kernelc::check::plain
