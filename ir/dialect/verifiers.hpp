// Checks that the verifiers of several ops share.
#pragma once

#include "ir/dialect/dialect.hpp"

namespace kernelc::ir {

// The op's result must have the element type of this operand.
mlir::LogicalResult verify_same_element(mlir::Operation* op, const char* role, mlir::Value operand);

// The op's result must have the type of the terms that it sums, or be f32 or f64 if that is wider. Only with f64
// terms may it have the attribute `f64_only`.
mlir::LogicalResult verify_summed_elements(mlir::Operation* op, mlir::Type terms, llvm::StringRef f64_only);

// There must be one size for each `?` of the op's result.
mlir::LogicalResult verify_size_operands(mlir::Operation* op, mlir::ValueRange sizes);

// The op's region must end in a kcl.yield of these types.
mlir::LogicalResult verify_yield(mlir::Operation* op, mlir::TypeRange types);

// Native FP64 meets only the standard contract. The message says which of the two came from a default.
mlir::LogicalResult verify_native(mlir::Operation* op, bool default_fp64, bool default_contract);

}  // namespace kernelc::ir
