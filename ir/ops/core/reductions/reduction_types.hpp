// The element types of reductions and scans. Their plan ops work in f64, f32, i64 or i32, and fused expressions
// bring the terms to that type and the results back.
#pragma once

#include "ir/dialect/dialect.hpp"
#include "ir/fusion/fused_expr.hpp"

namespace kernelc::ir {

mlir::LogicalResult verify_terms(mlir::Operation* op, mlir::Value x);
// Also checks that the op's result has x's element type or a wider one. With `is_arithmetic`, as in a sum or a
// product, predicates count as numbers, so the result can't be one.
mlir::LogicalResult verify_terms_and_result(mlir::Operation* op, mlir::Value x, bool is_arithmetic);

// The narrowest of the four that holds every value of the type.
kc_element working_type(kc_element element);

// A cast that keeps a value which the type can hold. Other integers wrap around.
int cast_keeping_value(FusedExpr& expr, kc_element type, int value);

}  // namespace kernelc::ir
