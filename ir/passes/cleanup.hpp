// What passes do to a function when they have rewritten it.
#pragma once

#include <mlir/IR/Block.h>

namespace kernelc::ir {

// Within regions too.
void drop_unused_ops(mlir::Block& block);

// Makes each op that repeats an earlier one of its block unused. Quantisers with a history are left apart.
void merge_repeated_ops(mlir::Block& block);

}  // namespace kernelc::ir
