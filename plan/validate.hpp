// Checks what can be known of a plan without sizes, so that the scheduler may index by what the plan says.
#pragma once

#include "plan/plan.hpp"

namespace kernelc::plan {

// Throws std::runtime_error with the first fault.
void validate(const Plan& plan);

}  // namespace kernelc::plan
