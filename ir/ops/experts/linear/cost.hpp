// The plan op of a grouped product, with its cost.
#pragma once

#include "ir/cost/plan_op.hpp"

namespace kernelc::ir {

extern const PlanOp kGroupedMatmul;

}  // namespace kernelc::ir
