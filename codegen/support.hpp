// Asks a target's plugin about a function's ops, and marks those that go to the CPU plugin.
#pragma once

#include <mlir/Dialect/Func/IR/FuncOps.h>

#include <deque>

#include "codegen/pipeline.hpp"
#include "ir/dialect/cpu_fallback.hpp"

namespace kernelc::codegen {

// An op's attributes, as plugins and checks see them. Throws if programs may not write it.
plan::Attributes describe_source_op(mlir::Operation* op);

// The marks replace any earlier ones, and point into `handovers`.
void mark_cpu_fallbacks(mlir::func::FuncOp function, const Support& support,
                        std::deque<ir::CpuFallback>& cpu_fallbacks);

}  // namespace kernelc::codegen
