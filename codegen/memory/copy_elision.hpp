// Removes copies, by making a tensor lie where it would be copied to: in a result, or in a part of another tensor.
#pragma once

#include "ir/lowering/builder_state.hpp"

namespace kernelc::codegen {

// It changes no value that any step reads. Afterwards, each view and Allocate of the list stands just before
// its first use, and those with none are gone.
void elide_copies(ir::BuilderState& state, plan::Steps& steps);

}  // namespace kernelc::codegen
