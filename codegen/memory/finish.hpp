// The last of the memory passes, which turn what the builder wrote into a function of a plan.
#pragma once

#include <vector>

#include "ir/lowering/builder_state.hpp"

namespace kernelc::codegen {

// Chooses layouts, merges siblings if it may, and releases buffers. Launched ops are added to `ops`, unless an
// identical one is there.
plan::Function finish_function(ir::BuilderState state, std::vector<plan::Op>& ops, bool may_merge);

}  // namespace kernelc::codegen
