// The plan op that evaluates a fused expression.
#pragma once

#include "ir/cost/plan_op.hpp"

namespace kernelc::ir {

extern const PlanOp kElementwise;

}  // namespace kernelc::ir
