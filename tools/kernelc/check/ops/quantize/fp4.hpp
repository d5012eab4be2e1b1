// kc.quantize and kc.dequantize for FP4, and what its recipes do to weights.
#pragma once

#include "tools/kernelc/check/plain/evaluation.hpp"

namespace kernelc::check::plain {

inline bool is_fp4(const std::string& recipe) { return recipe == "mxfp4" || recipe == "nvfp4"; }

Values quantize_fp4(const Call& call);
Value dequantize_fp4(const Call& call);
// The weights with the error that the recipe gives them. Their last axis is the summed one.
Value as_fp4(const Value& weights, const std::string& recipe);

}  // namespace kernelc::check::plain
