// What passes do to a function when they have rewritten it.
#pragma once

#include <mlir/IR/Block.h>

namespace kernelc::ir {

// Within regions too.
void drop_unused_ops(mlir::Block& block);

// Erases the op if it is unused, and then those that only it needed. Returns whether it did.
bool erase_if_unused(mlir::Operation* op);

// Drops each op that repeats an earlier one of its block. Ops with effects, such as a history, are left apart.
void merge_repeated_ops(mlir::Block& block);

}  // namespace kernelc::ir
