// From a function that has been through every pass to a function of a plan.
#pragma once

#include <mlir/Dialect/Func/IR/FuncOps.h>

#include "plan/plan.hpp"

namespace kernelc::codegen {

// The ops that it launches are added to `ops`. With `may_merge`, launches that share an operand may become one.
plan::Function lower_function(mlir::func::FuncOp function, std::vector<plan::Op>& ops, bool may_merge);

}  // namespace kernelc::codegen
