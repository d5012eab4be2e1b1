// The attribute `axis`, which counts from the end if it is negative.
#pragma once

#include "ir/dialect/dialect.hpp"

namespace kernelc::ir {

inline int64_t axis_from_start(int64_t axis, mlir::Value tensor) {
  return axis < 0 ? axis + tensor_type(tensor).getRank() : axis;
}

// The tensor, which messages call `role`, must have that axis.
inline mlir::LogicalResult verify_axis(mlir::Operation* op, int64_t axis, const char* role, mlir::Value tensor) {
  const int64_t rank = tensor_type(tensor).getRank();
  if (rank == 0) return error_at(op) << role << " must have an axis or more, not " << tensor.getType();
  if (-rank <= axis && axis < rank) return mlir::success();
  return error_at(op) << "axis must be from " << -rank << " to " << rank - 1 << ", since " << role << " is "
                      << tensor.getType() << ", not " << axis;
}

}  // namespace kernelc::ir
