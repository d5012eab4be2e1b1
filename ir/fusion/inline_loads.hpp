// Computes a tensor's elements at the coordinates where they are read, so that the tensor is never stored. With
// y = exp(x),
//
//     load_at y [n - 1 - i]
//
// becomes
//
//     exp (load_at x [n - 1 - i])
//
// Views between the two ops become arithmetic on the coordinates.
#pragma once

#include <mlir/IR/Operation.h>

namespace kernelc::ir {

// Does so for each kcl.elementwise that the op reads by `load_at`, and each indexed one that it reads through
// views, where that saves storing it. Returns whether anything changed; the op is then gone.
bool inline_loads(mlir::Operation* op);

}  // namespace kernelc::ir
