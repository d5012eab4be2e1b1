// The classes of solves.td, and what the ops that replace them share with them.
#pragma once

#include "ir/ops/linear/solve/solves.td.hpp"

namespace kernelc::ir {

// For an op that gives a matrix's factors, then perhaps pivots, and then a status.
void factor_sizes(SizeRules& rules, mlir::Operation* op);

}  // namespace kernelc::ir
