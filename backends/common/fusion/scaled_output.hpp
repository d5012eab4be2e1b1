// The last stage of a fused op that writes its result as FP8 data, with a scale for each block.
#pragma once

#include <vector>
#include "backends/common/checks.hpp"
#include "numerics/narrow/block_scales.hpp"
#include "plan/ops/scaled_output.gen.hpp"

namespace kernelc::backends {

using ops::Scaling;

// With Scaling::kNone the op has no such outputs.
struct ScaledOutput {
  ScaledOutput() = default;
  // `blocks` is empty for blocks along the last axis alone.
  ScaledOutput(std::string_view op, Scaling recipe, ops::Rounding mx_rounding, const kc_operand_type& data,
               const kc_operand_type& scales, Shape blocks = {});

  // Of an op that is declared with ScaledOutputs and ScaledOutputAttributes.
  template <class Op>
  static ScaledOutput of(const Op& op) {
    if (!op.has_data) return {};
    return {Op::kName, op.output_scaling, op.rounding, op.types.data, op.types.scales};
  }

  explicit operator bool() const { return scaling != Scaling::kNone; }
  bool is_square() const { return block.size() > 1 && block[block.size() - 2] > 1; }
  // How many of the last axes are divided into blocks.
  int blocked_axes() const { return block.back() == 0 ? 0 : is_square() ? 2 : 1; }
  // Whether the outputs, if there are any, hold a result of this shape.
  bool fits(const kc_operand* data, const kc_operand* scales, Shape shape) const;

  Scaling scaling = Scaling::kNone;
  kc_element element = KC_ELEMENT_NONE;
  numerics::MxRounding rounding = numerics::MxRounding::kUp;
  std::vector<int64_t> block;
};

inline kc_element scale_type_of(Scaling scaling) {
  return scaling == Scaling::kMxfp8 ? KC_ELEMENT_F8E8M0FNU : KC_ELEMENT_F32;
}

}  // namespace kernelc::backends
