// Spells arith's and math's ops on integers as a plan's expressions. Those have 64 bits: a narrower integer is held
// with its sign extended, and an i1 as 0 or 1.
#pragma once

#include <mlir/IR/Operation.h>

#include "ir/interfaces/shapes.hpp"

namespace kernelc::ir {

// The op is one that is_host_arithmetic accepts.
plan::Expression host_arithmetic(mlir::Operation* op, Shape operands);

// What a sum, a product or a cast gives if it doesn't wrap around at its type's width. Nothing for other ops.
std::optional<plan::Expression> without_wrapping(mlir::Operation* op, const Shape& operands);

// Whether its second operand is a divisor.
bool is_division(mlir::Operation* op);

}  // namespace kernelc::ir
