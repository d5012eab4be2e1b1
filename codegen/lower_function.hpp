// From a function that has been through every pass to a function of a plan.
#pragma once

#include <mlir/Dialect/Func/IR/FuncOps.h>

#include "plan/plan.hpp"

namespace kernelc::codegen {

// The ops that it launches are added to `ops`.
plan::Function lower_function(mlir::func::FuncOp function, std::vector<plan::Op>& ops);

}  // namespace kernelc::codegen
