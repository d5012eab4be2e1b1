// How a family asks for a layout. codegen/memory/fastest_axes.hpp spreads it to the tensors around.
#pragma once

#include <string_view>

#include "ir/dialect/registration.hpp"
#include "ir/interfaces/shapes.hpp"

namespace kernelc::ir {

// The plan op of this name is fastest if its first input and its outputs are contiguous along their last axes.
struct LayoutRule {
  std::string_view op;

  // An input whose last axis is shorter than a vector gains nothing by it.
  static bool is_worth_a_copy(const plan::Expression& last_size) {
    constexpr int64_t kLeastSize = 8;
    return !is_constant(last_size) || last_size.integer >= kLeastSize;
  }
};

}  // namespace kernelc::ir
