// What the cost models expect of one call of a plan, op by op.
#pragma once

#include "codegen/cost/plan_cost.hpp"

namespace kernelc::codegen {

// The JSON that docs/internals/cost-model.md describes. `ideal_alpha` is for the row that charges nothing but
// products. Throws an Error if the scenario's sizes don't fit each other.
std::string explain(const plan::Plan& plan, const plan::Function& function, const plan::Target& target,
                    const Scenario& scenario, double ideal_alpha);

}  // namespace kernelc::codegen
