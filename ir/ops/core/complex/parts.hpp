// From complex values to their parts, and back.
#pragma once

#include "ir/dialect/complex.hpp"
#include "ir/ops/core/complex/parts.td.hpp"

namespace kernelc::ir {

// A kc.real or a kc.imag of a complex value.
mlir::Value part_of(mlir::OpBuilder& builder, mlir::Location place, mlir::Value z, bool imaginary);
// A kc.complex.
mlir::Value joined(mlir::OpBuilder& builder, mlir::Location place, mlir::Value real, mlir::Value imag);

// For the verifier of an element-wise op whose operands and result are all numbers, or all tensors of one rank.
mlir::LogicalResult verify_same_rank(mlir::Operation* op);
// The result of such an op must have this element type.
mlir::LogicalResult verify_result_element(mlir::Operation* op, mlir::Type element);
// Its `sizes`.
void elementwise_sizes(SizeRules& rules, mlir::Operation* op);

}  // namespace kernelc::ir
