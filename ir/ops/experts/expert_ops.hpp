// The classes of expert_ops.td.
#pragma once

#include "ir/dialect/dialect.hpp"

#define GET_OP_CLASSES
#include "ir/expert_ops_decls.inc"

namespace kernelc::ir {

// The own operands of a kc.grouped_matmul that is not gated.
struct GroupedOperands {
  explicit GroupedOperands(GroupedMatmulOp op);

  llvm::SmallVector<mlir::Value> rows;     // a, its scales if any, and the offsets
  llvm::SmallVector<mlir::Value> weights;  // b, and its scales and the bias if any
};

}  // namespace kernelc::ir
