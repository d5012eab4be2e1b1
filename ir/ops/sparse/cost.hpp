// The plan op of a sparse matrix times vectors, and its cost by each method.
#pragma once

#include "ir/cost/bandwidth_bound.hpp"
#include "ir/cost/plan_op.hpp"

namespace kernelc::ir {

extern const BandwidthBoundModel kSpmvModel;
extern const PlanOp kSpmv;

}  // namespace kernelc::ir
