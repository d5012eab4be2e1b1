// The plan ops that quantise and dequantise, with their costs.
#pragma once

#include "ir/cost/plan_op.hpp"

namespace kernelc::ir {

extern const PlanOp kQuantize;
extern const PlanOp kDequantize;
extern const PlanOp kQuantizeFp4;
extern const PlanOp kDequantizeFp4;

}  // namespace kernelc::ir
