// The plan's ops that a blocked factorisation or solve is made of, apart from its products.
#pragma once

#include "ir/cost/plan_op.hpp"

namespace kernelc::ir {

extern const PlanOp kLuPanel;
extern const PlanOp kCholeskyBlock;
extern const PlanOp kTriangularBlock;
extern const PlanOp kSwapRows;

}  // namespace kernelc::ir
