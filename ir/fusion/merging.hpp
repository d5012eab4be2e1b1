// Makes one op of two that have fused expressions (ir/interfaces/fused_op.hpp). Which pairs are worth it is for
// kc-fuse to say.
#pragma once

#include "ir/interfaces/fused_op.hpp"

namespace kernelc::ir {

// A kernel takes each tensor's address and strides as parameters.
inline constexpr int kMostExprTensors = 12;
inline constexpr size_t kMostInstructions = 256;

// Puts the guest's fused expression into the host's, where the later of the two stood, and erases both. The guest
// is a kcl.elementwise, or an op that has only a scaled output, which becomes the host's. Their ranges must be
// equal.
//
// Gives null, and changes nothing, if one needs the other by way of a third op, if they run on two plugins, if an
// update in place would be lost, if they are thousands of ops apart, or if the op would outgrow a kernel's limits.
mlir::Operation* merge_ops(mlir::Operation* host, mlir::Operation* guest,
                           size_t most_instructions = kMostInstructions);

// Replaces a kcl.elementwise by one without its unused results. One must be used.
mlir::Operation* trim_op(mlir::Operation* op);

// For the op with other fused expressions and other operands for those. Of the latter, any may be unused.
bool is_within_limits(mlir::Operation* op, const FusedParts& parts);
mlir::Operation* rebuild_op(mlir::Operation* op, const FusedParts& parts);

// The value's place in the list, to which it is added if it is new.
int slot_among(llvm::SmallVector<mlir::Value>& values, mlir::Value value);

// Whether a tensor.insert_slice between the two overwrites memory that `op` reads, so that doing its work at
// `place` would cost a copy. It is also true if they are too far apart to look.
bool would_pass_update(mlir::Operation* op, mlir::Operation* place);

// Whether the use is by a fused expression's `load`.
bool is_loaded(mlir::OpOperand& use);

}  // namespace kernelc::ir
