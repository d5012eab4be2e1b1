// What can be proved about two views of the same memory. Each answers false if it can't tell.
#pragma once

#include "ir/lowering/builder_state.hpp"

namespace kernelc::codegen {

// Whether they have each element in the same place.
bool is_same_view(const ir::BuilderState& state, plan::ValueId one, plan::ValueId other);

// Whether they share no element.
bool are_disjoint(const ir::BuilderState& state, plan::ValueId one, plan::ValueId other);

// The value itself, then the one that it is a view of, and so on.
std::vector<plan::ValueId> lineage_of(const ir::BuilderState& state, plan::ValueId value);

}  // namespace kernelc::codegen
