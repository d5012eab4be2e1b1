// Marks an op that the target's plugin lacks, and that the CPU plugin runs in its place. The mark is part of the
// op's location, so every op that a pass makes of it has the mark too, and no program can write one.
#pragma once

#include <mlir/IR/Operation.h>

#include "plan/plan.hpp"

namespace kernelc::ir {

struct Handover {
  std::string reason;
  plan::Target cpu;
};

// Null for an op that stays on the target.
inline const Handover* handover_of(mlir::Operation* op) {
  return mlir::OpaqueLoc::getUnderlyingLocationOrNull<const Handover*>(op->getLoc());
}

// The handover must outlive the op. Null takes the mark away.
inline void set_handover(mlir::Operation* op, const Handover* handover) {
  if (const auto mark = mlir::dyn_cast<mlir::OpaqueLoc>(op->getLoc())) op->setLoc(mark.getFallbackLocation());
  if (handover != nullptr) op->setLoc(mlir::OpaqueLoc::get(handover, op->getLoc()));
}

inline const plan::Target& target_of(mlir::Operation* op, const plan::Target& usual) {
  const Handover* handover = handover_of(op);
  return handover != nullptr ? handover->cpu : usual;
}
const plan::Target& target_of(mlir::Operation* op, const plan::Target&& usual) = delete;

inline bool run_on_one_plugin(mlir::Operation* one, mlir::Operation* other) {
  return (handover_of(one) == nullptr) == (handover_of(other) == nullptr);
}

}  // namespace kernelc::ir
