// Merges launches that share an operand and don't depend on each other, by the rules of
// ir/lowering/sibling_rule.hpp.
#pragma once

#include "ir/lowering/builder_state.hpp"

namespace kernelc::codegen {

// It needs to know where each value really lies, so it runs after copy elision. No buffer may be released yet.
void merge_siblings(ir::BuilderState& state);

}  // namespace kernelc::codegen
