// Works out element-wise ops on numbers that are known when compiling. A pattern can then ask what some work gives,
// and need not know each way of writing it.
#pragma once

#include <mlir/IR/Operation.h>

#include <optional>

namespace kernelc::ir {

// Whether every element of the op's result is one of its first operand's, or is that operand.
bool repeats_operand(mlir::Operation* op);

// The number that the value is, or that each of its elements is. True is 1.
std::optional<double> number_in(mlir::Value value);

// The first tensor, other than a constant, from which element-wise ops make the value. It has the value's shape.
mlir::Value variable_of(mlir::Value value);

// The value's element at a place where the variable holds `given`, if nothing else has a part in it.
std::optional<double> number_where(mlir::Value value, mlir::Value variable, int64_t given);

}  // namespace kernelc::ir
