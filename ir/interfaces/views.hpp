// Which ops show their operand's memory.
#pragma once

#include <mlir/IR/Operation.h>

namespace kernelc::ir {

// Whether its result is its first operand, seen another way.
inline bool is_view(mlir::Operation* op) {
  constexpr std::array<llvm::StringLiteral, 4> kViews{"kc.transpose", "kc.broadcast_to", "kc.reshape_to",
                                                      "tensor.extract_slice"};
  return op != nullptr && llvm::is_contained(kViews, op->getName().getStringRef());
}

// Whether its result is its second operand with a part replaced, which may be done in place.
inline bool is_update(mlir::Operation* op) {
  return op != nullptr && op->getName().getStringRef() == "tensor.insert_slice";
}

// The value whose memory a view shows, or an update may reuse. Null for any other value.
inline mlir::Value memory_source(mlir::Value value) {
  mlir::Operation* op = value.getDefiningOp();
  return is_view(op) ? op->getOperand(0) : is_update(op) ? op->getOperand(1) : nullptr;
}

}  // namespace kernelc::ir
