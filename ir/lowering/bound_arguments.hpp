// For a lowering that derives something from an argument, and keeps it for as long as that is bound: see
// FunctionBuilder::once.
#pragma once

#include <mlir/IR/Value.h>

namespace kernelc::ir {

// Null unless the value shows an argument in a way that no other argument can change.
mlir::Value argument_behind(mlir::Value value);

}  // namespace kernelc::ir
