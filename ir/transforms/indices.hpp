// Indices, lengths and offsets as plugins take them.
#pragma once

#include <mlir/Dialect/Arith/IR/Arith.h>

#include "ir/ops/core/views/broadcast.td.hpp"

namespace kernelc::ir {

// `value` in the shape and the element type of `like`, which holds integers.
inline mlir::Value filled_like(mlir::OpBuilder& builder, mlir::Location place, mlir::Value like, int64_t value) {
  mlir::RankedTensorType type = tensor_type(like);
  const mlir::Attribute number = builder.getIntegerAttr(type.getElementType(), value);
  const auto scalar = mlir::DenseElementsAttr::get(type.clone(llvm::ArrayRef<int64_t>{}), number);
  return BroadcastOp::create(builder, place, type, mlir::arith::ConstantOp::create(builder, place, scalar), like);
}

// Narrows to i32, so that a value that is out of range stays out of range. A pick or a slot of -1 is in range.
inline mlir::Value as_i32(mlir::OpBuilder& builder, mlir::Location place, mlir::Value indices) {
  namespace arith = mlir::arith;
  mlir::RankedTensorType type = tensor_type(indices);
  if (type.getElementType().isInteger(32)) return indices;
  const auto limit = [&](int64_t value) { return filled_like(builder, place, indices, value); };
  const mlir::Value raised = arith::MaxSIOp::create(builder, place, indices, limit(-2));
  const mlir::Value clamped = arith::MinSIOp::create(builder, place, raised, limit(INT32_MAX));
  return arith::TruncIOp::create(builder, place, type.clone(builder.getI32Type()), clamped);
}

}  // namespace kernelc::ir
