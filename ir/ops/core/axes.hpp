// The attribute `axes`, in which a negative axis counts from the end.
#pragma once

#include "ir/dialect/axis.hpp"

namespace kernelc::ir {

// Each must be an axis of the tensor, and no two the same one.
inline mlir::LogicalResult verify_distinct_axes(mlir::Operation* op, llvm::ArrayRef<int64_t> axes,
                                                mlir::Value tensor) {
  llvm::SmallVector<int64_t> seen;
  for (const int64_t written : axes) {
    const int64_t axis = axis_from_start(written, tensor);
    if (axis < 0 || axis >= tensor_type(tensor).getRank())
      return error_at(op) << tensor.getType() << " has no axis " << written;
    if (llvm::is_contained(seen, axis)) return error_at(op) << "axes names axis " << axis << " twice";
    seen.push_back(axis);
  }
  return mlir::success();
}

}  // namespace kernelc::ir
