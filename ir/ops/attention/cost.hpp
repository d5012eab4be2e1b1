// The plan op of attention, with its cost.
#pragma once

#include "ir/cost/plan_op.hpp"

namespace kernelc::ir {

extern const PlanOp kAttention;

}  // namespace kernelc::ir
