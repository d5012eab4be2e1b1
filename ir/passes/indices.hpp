// Indices, lengths and offsets as plugins take them.
#pragma once

#include <mlir/Dialect/Arith/IR/Arith.h>

#include "ir/tensor_ops.hpp"

namespace kernelc::ir {

// One that is out of range stays so.
inline mlir::Value as_i32(mlir::OpBuilder& builder, mlir::Location place, mlir::Value indices) {
  namespace arith = mlir::arith;
  mlir::RankedTensorType type = tensor_type(indices);
  if (type.getElementType().isInteger(32)) return indices;
  const auto limit = [&](int64_t value) -> mlir::Value {
    const auto number = mlir::DenseElementsAttr::get(type.clone(llvm::ArrayRef<int64_t>{}), value);
    return BroadcastOp::create(builder, place, type, arith::ConstantOp::create(builder, place, number), indices);
  };
  const mlir::Value raised = arith::MaxSIOp::create(builder, place, indices, limit(-1));
  const mlir::Value clamped = arith::MinSIOp::create(builder, place, raised, limit(INT32_MAX));
  return arith::TruncIOp::create(builder, place, type.clone(builder.getI32Type()), clamped);
}

}  // namespace kernelc::ir
