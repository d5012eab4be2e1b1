// Lets a family have several launches that read one operand run as one. codegen/memory/siblings.hpp finds them.
#pragma once

#include "ir/lowering/builder_state.hpp"

namespace kernelc::ir {

// A family registers one, as it does a pass.
struct SiblingRule {
  size_t most_siblings;
  // The places of the inputs that the launch's siblings must share with it. None if it can have no sibling.
  std::vector<size_t> (*shared_inputs)(const BuilderState& state, const plan::Launch& launch);
  // Whether two launches that share those are alike enough.
  bool (*are_alike)(const BuilderState& state, const plan::Launch& one, const plan::Launch& other);
  // The step that does the work of them all. None writes memory that another reads or writes.
  plan::Step (*merge)(BuilderState& state, std::vector<plan::Launch> siblings);
};

}  // namespace kernelc::ir
