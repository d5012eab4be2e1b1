// The ops of a function that leave their recipe to the compiler.
#pragma once

#include <mlir/Dialect/Func/IR/FuncOps.h>

#include "codegen/quantize/recipes.hpp"

namespace kernelc::codegen {

std::vector<OpenOp> open_ops(mlir::func::FuncOp function);

// Stored recipes may have one for each product that would be open but for its f64 result. Those are left out.
Recipes without_widened(mlir::func::FuncOp function, const Recipes& stored);

// A copy of the function, in which each open op has its recipe. The caller must put it in a module.
mlir::func::FuncOp with_recipes(mlir::func::FuncOp function, const Recipes& recipes);

}  // namespace kernelc::codegen
