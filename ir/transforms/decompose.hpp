// Replacing an op by its pieces: the simpler ops that its `decompose` builds.
#pragma once

#include <mlir/IR/Builders.h>
#include <mlir/IR/BuiltinOps.h>

#include <string>

namespace kernelc::ir {

// Checks the op's size rules in its place, and replaces it by the values that `build` gives. Whatever is built with
// the op's location is reported under the op's name. If `build` gives no values, the op stays, and this
// returns false.
bool replace_by_pieces(mlir::Operation* op,
                       llvm::function_ref<llvm::SmallVector<mlir::Value>(mlir::OpBuilder&)> build);

// What a target runs in place of an op that its plugin lacks.
struct Decomposition {
  std::string reason;
  mlir::OwningOpRef<mlir::ModuleOp> pieces;  // one function, which takes the op's operands and gives its results
};

// The op stays as it is, so a target that lacks a piece too can still hand it to the CPU plugin. Null if
// its `decompose` gives nothing.
mlir::OwningOpRef<mlir::ModuleOp> outline_pieces(mlir::Operation* op);

// Has the pass kc-decompose-unsupported replace the op, and any clone of it. Like a CPU fallback, the mark is part
// of the op's location, and set_cpu_fallback replaces it. The decomposition must outlive the op.
void set_decomposition(mlir::Operation* op, const Decomposition* decomposition);

}  // namespace kernelc::ir
