// Spells the ops of the arith and math dialects as instructions of a fused expression.
#pragma once

#include <mlir/IR/Operation.h>

#include <span>

#include "ir/fusion/fused_expr.hpp"

namespace kernelc::ir {

// Whether it is tensor.bitcast, or an arith or math op, on numbers or tensors, other than a constant.
bool is_element_op(mlir::Operation* op);

// Why no fused expression can spell this element op, or nothing if one can.
std::optional<std::string> element_op_fault(mlir::Operation* op);

// "oeq", "slt" and so on for a comparison, and else empty.
std::string predicate_of(mlir::Operation* op);

// Adds an element op that has no fault, given its operands' instructions. Gives one for each of its results.
std::vector<int> add_element_op(FusedExpr& expr, mlir::Operation* op, std::span<const int> operands);

// Adds the value as a `const`, if it is a constant number, a splat constant, or a broadcast of either.
std::optional<int> add_constant(FusedExpr& expr, mlir::Value value);

// Whether a plan's expressions can work the op out, given integers or predicates that they know.
bool is_host_arithmetic(mlir::Operation* op);

}  // namespace kernelc::ir
