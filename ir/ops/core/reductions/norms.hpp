// What the ops that normalise each row of a tensor share.
#pragma once

#include "ir/ops/core/reductions/norms.td.hpp"

namespace kernelc::ir {

// `weights` are gamma and beta, as far as the op has them.
mlir::LogicalResult verify_norm(mlir::Operation* op, mlir::Value x, mlir::ValueRange weights);
void norm_sizes(SizeRules& rules, mlir::Operation* op, mlir::Value x, mlir::ValueRange weights);
void norm_to_fused(FusedRewriter& rewriter, mlir::Operation* op, NormKind kind, double eps, mlir::Value x,
                   mlir::ValueRange weights, bool nan_if_masked = false);

}  // namespace kernelc::ir
