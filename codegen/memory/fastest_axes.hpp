// Picks which axis of each intermediate is contiguous, for a whole function at once.
#pragma once

#include <map>

#include "ir/lowering/builder_state.hpp"

namespace kernelc::codegen {

// Launches with an ir::LayoutRule ask for an axis of their operands. Element-wise launches and copies pass that on,
// in both directions and through views, so that the tensors of a whole network agree and none has to be transposed.
// A tensor that no rule reaches is not listed.
std::map<plan::ValueId, int32_t> choose_fastest_axes(const ir::BuilderState& state);

}  // namespace kernelc::codegen
