// Asks a target's plugin about a function's ops, and marks those that it lacks.
#pragma once

#include <mlir/Dialect/Func/IR/FuncOps.h>

#include <deque>

#include "codegen/pipeline.hpp"
#include "ir/dialect/cpu_fallback.hpp"
#include "ir/transforms/decompose.hpp"

namespace kernelc::codegen {

// An op's attributes, as plugins and checks see them. Throws if programs may not write it.
plan::Attributes describe_source_op(mlir::Operation* op);

bool plugin_has(mlir::Operation* op, const Support& support);

class UnsupportedOps {
 public:
  // `prepare` runs the passes that a program goes through before a plugin is asked about it.
  explicit UnsupportedOps(std::function<void(mlir::ModuleOp)> prepare) : prepare_(std::move(prepare)) {}

  // An op that the plugin lacks gets its decomposition if the plugin has all the pieces, and else a CPU fallback.
  // The marks replace any earlier ones, and point into this object.
  void mark(mlir::func::FuncOp function, const Support& support);

 private:
  bool try_decomposing(mlir::Operation* op, const std::string& reason, const Support& support, int depth = 0);

  std::function<void(mlir::ModuleOp)> prepare_;
  std::deque<ir::Decomposition> decompositions_;
  std::deque<ir::CpuFallback> cpu_fallbacks_;
};

}  // namespace kernelc::codegen
