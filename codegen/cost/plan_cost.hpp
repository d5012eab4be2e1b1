// How long a lowered function takes: a roofline for each launch. Fusion, shared quantisers and prepared weights
// count as they really are, since the plan shows them. docs/internals/cost-model.md gives the formulas.
#pragma once

#include <set>
#include <span>

#include "codegen/cost/plan_shapes.hpp"

namespace kernelc::codegen {

// Over the function's arguments and the device's specs. Only narrow products and attention have a compute time
// here; cost_model.hpp has the f64 ops.
struct LaunchCost {
  plan::Expression compute_seconds;
  plan::Expression bytes;
  int kernels = 1;
};

LaunchCost launch_cost(const plan::Op& op, const plan::Launch& step, const PlanShapes& shapes,
                       const plan::Target& target);

// Seconds, over the same. Selects and Tiles are left out, since no op with a recipe lies within one. A loop that
// has a condition counts once, and a branch as its slower side.
plan::Expression plan_seconds(const plan::Function& function, std::span<const plan::Op> ops,
                              const plan::Target& target);

// A call of a function, as far as its cost depends on it.
struct Scenario {
  std::map<plan::ValueId, std::vector<int64_t>> shapes;  // of arguments
  std::map<plan::ValueId, int64_t> scalars;
  int64_t other_sizes = 0;  // stands for each size and scalar that is not given
  std::set<plan::ValueId> bound;
  bool all_bound = false;
};

// On the target's specs. It is infinite if the device lacks a unit that the work needs.
double seconds_in(const Scenario& scenario, const plan::Expression& seconds, const plan::Target& target);
int64_t integer_in(const Scenario& scenario, const plan::Expression& size, const plan::Target& target);

// Null if the target has none of that name.
const plan::Target::Unit* unit_named(const plan::Target& target, std::string_view name);

}  // namespace kernelc::codegen
