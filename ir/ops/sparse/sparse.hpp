// What the ops on sparse matrices share.
#pragma once

#include "ir/interfaces/op_interfaces.hpp"
#include "ir/ops/sparse/traits.hpp"

namespace kernelc::ir {

inline bool reads_format(mlir::Operation* op) { return op->hasTrait<ReadsFormat>(); }

// The type that sums of the value's elements are kept in.
mlir::FloatType sum_type_of(mlir::Value value);

// As widen_operands, for operands that may be sparse. Those before `first` give only a pattern.
void widen_sparse_operands(mlir::Operation* op, unsigned first = 0);

// Verifies a kc.softmax whose operand is sparse.
mlir::LogicalResult verify_sparse_softmax(mlir::Operation* op);

}  // namespace kernelc::ir
