// Views between a front end's shapes and attention's [batch, heads, rows, size]. Each starts from as far back as it
// can, since a reshape that merged the batch with the heads may have been a copy.
#pragma once

#include "ir/ops/attention/attention.td.hpp"
#include "ir/patterns/matcher.hpp"

namespace kernelc::ir {

// Whether the op's result is its first operand's elements, in their row-major order.
bool keeps_order(Matcher& matcher, mlir::Operation* op);
// What lies behind all such ops.
mlir::Value flat_source(Matcher& matcher, mlir::Value x);

// The shape must have as many elements as x.
mlir::Value in_shape(Matcher& matcher, mlir::Value x, const Shape& shape);
mlir::Value repeated_to(Matcher& matcher, mlir::Value x, const Shape& shape);
mlir::Value with_last_two_swapped(Matcher& matcher, mlir::Value x);

// The i1 tensor that is true where the bias is 0, if it is minus infinity everywhere else. Otherwise null.
mlir::Value mask_behind(Matcher& matcher, mlir::Value bias);
// Negates a mask before it is broadcast.
mlir::Value inverted(Matcher& matcher, mlir::Value mask);

// Where k and v repeat each head for several heads of q, gives them without the repeats.
std::optional<std::array<mlir::Value, 2>> without_repeated_heads(Matcher& matcher, mlir::Value k, mlir::Value v);

}  // namespace kernelc::ir
