// What the ops share that multiply [m, k] by [n, k], or batches or groups of them, and have an epilogue.
#pragma once

#include "ir/interfaces/op_interfaces.hpp"

namespace kernelc::ir {

// The epilogue ranges over the product of the first two operands.
void matmul_sizes(SizeRules& rules, mlir::Operation* op);

// The attributes a_block and b_block, as far as the op has them.
plan::Attributes blocks_of_operands(mlir::Operation* op);

// The matrix, with a batch axis if it has none.
plan::ValueId with_batch(Lowerer& lowerer, mlir::Value matrix);

}  // namespace kernelc::ir
