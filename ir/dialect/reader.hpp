// From text to a verified module.
#pragma once

#include <llvm/Support/SourceMgr.h>
#include <mlir/IR/BuiltinOps.h>
#include <mlir/IR/OwningOpRef.h>

#include <memory>

namespace kernelc::ir {

// A context with every dialect that a program may use. It starts no threads.
std::unique_ptr<mlir::MLIRContext> make_context();

// Only the compiler's own tools may read the ops of kcl.
enum class Readable { kPrograms, kLoweredToo };

// Parses and verifies the main buffer. Every op and argument is located as locations.hpp says, and every
// argument and result of a public function has a kc.name. On a fault it emits a diagnostic, and gives null.
mlir::OwningOpRef<mlir::ModuleOp> read_module(llvm::SourceMgr& sources, mlir::MLIRContext& context,
                                              Readable readable = Readable::kPrograms);

}  // namespace kernelc::ir
