// The plan op of a stencil, and its cost by each method.
#pragma once

#include "ir/cost/bandwidth_bound.hpp"
#include "ir/cost/plan_op.hpp"

namespace kernelc::ir {

extern const BandwidthBoundModel kStencilModel;
extern const PlanOp kStencil;

}  // namespace kernelc::ir
