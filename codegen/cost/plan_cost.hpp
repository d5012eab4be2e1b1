// How long a lowered function takes: a roofline for each launch, whose amounts its ir::PlanOp gives.
// docs/internals/cost-model.md gives the formulas.
#pragma once

#include <set>
#include <span>

#include "codegen/cost/plan_shapes.hpp"
#include "ir/cost/plan_op.hpp"

namespace kernelc::codegen {

ir::LaunchView view_of(const plan::Op& op, const plan::Launch& step, const PlanShapes& shapes,
                       const plan::Target& target);

// Seconds, over the function's arguments and the device's specs. Selects and Tiles are left out, since no op with a
// recipe lies within one. A loop that has a condition counts once, and a branch as its slower side.
plan::Expression plan_seconds(const plan::Function& function, std::span<const plan::Op> ops,
                              const plan::Target& target);

// A call of a function, as far as its cost depends on it.
struct Scenario {
  std::map<plan::ValueId, std::vector<int64_t>> shapes;  // of arguments
  std::map<plan::ValueId, int64_t> scalars;
  int64_t other_sizes = 0;  // stands for each size and scalar that is not given
  std::set<plan::ValueId> bound;
  bool all_bound = false;
  std::map<plan::ValueId, const void*> values;  // of those tensors for which the host gave them, row-major
};

// On the target's specs. It is infinite if the device lacks a unit that the work needs.
double seconds_in(const Scenario& scenario, const plan::Expression& seconds, const plan::Target& target);
int64_t integer_in(const Scenario& scenario, const plan::Expression& size, const plan::Target& target);

}  // namespace kernelc::codegen
