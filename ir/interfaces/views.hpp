// Which ops are views of their operand's memory.
#pragma once

#include "ir/interfaces/op_interfaces.hpp"

namespace kernelc::ir {

inline bool is_view(mlir::Operation* op) { return mlir::isa_and_present<ViewOp>(op); }
inline bool is_update(mlir::Operation* op) { return mlir::isa_and_present<UpdateOp>(op); }

// The value whose memory a view shows, or an update may reuse. Null for any other value.
inline mlir::Value memory_source(mlir::Value value) {
  if (auto view = value.getDefiningOp<ViewOp>()) return view.viewed();
  auto update = value.getDefiningOp<UpdateOp>();
  return update ? update.updated() : nullptr;
}

// The same, but for a result of a loop or a branch it is the tensor whose slices that replaces, or null.
mlir::Value memory_source_through_control(mlir::Value value);

}  // namespace kernelc::ir
