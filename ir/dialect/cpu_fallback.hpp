// Marks an op that the target's plugin lacks, and that the CPU plugin runs in its place. The mark is part of the
// op's location, so every op that a pass makes of it has the mark too, and no program can write one.
#pragma once

#include <mlir/IR/Operation.h>

#include "plan/plan.hpp"

namespace kernelc::ir {

struct CpuFallback {
  std::string reason;
  plan::Target cpu;
};

// A family registers one if some of its ops must run on the same plugin. It is called once a function's ops are
// marked, and marks those that must follow them to the CPU.
struct FallbackRule {
  void (*spread)(mlir::Operation* function);
};

// Null for an op that stays on the target.
inline const CpuFallback* cpu_fallback_of(mlir::Operation* op) {
  return mlir::OpaqueLoc::getUnderlyingLocationOrNull<const CpuFallback*>(op->getLoc());
}

// The CPU fallback must outlive the op. Null takes the mark away.
inline void set_cpu_fallback(mlir::Operation* op, const CpuFallback* cpu_fallback) {
  if (const auto mark = mlir::dyn_cast<mlir::OpaqueLoc>(op->getLoc())) op->setLoc(mark.getFallbackLocation());
  if (cpu_fallback != nullptr) op->setLoc(mlir::OpaqueLoc::get(cpu_fallback, op->getLoc()));
}

inline const plan::Target& target_of(mlir::Operation* op, const plan::Target& usual) {
  const CpuFallback* cpu_fallback = cpu_fallback_of(op);
  return cpu_fallback != nullptr ? cpu_fallback->cpu : usual;
}
const plan::Target& target_of(mlir::Operation* op, const plan::Target&& usual) = delete;

inline bool run_on_one_plugin(mlir::Operation* one, mlir::Operation* other) {
  return (cpu_fallback_of(one) == nullptr) == (cpu_fallback_of(other) == nullptr);
}

}  // namespace kernelc::ir
