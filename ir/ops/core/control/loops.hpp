// What passes ask about loops and branches.
#pragma once

#include "ir/ops/core/control/loops.td.hpp"

namespace kernelc::ir {

// Whether its regions may not run. So what they check, or have made, says nothing to the ops after it.
inline bool is_control(mlir::Operation* op) { return mlir::isa_and_present<LoopOp, BranchOp>(op); }

int32_t loops_around(mlir::Operation* op);

// Whether a result of the function, an effect or a loop's end depends on the value. That a loop or a branch hands
// it on is no use by itself.
bool is_live(mlir::Value value);

// The value before any tensor.insert_slice that leads to this one, be it in a loop or a branch.
mlir::Value before_updates(mlir::Value value);

// For a result of a loop or a branch that is an earlier tensor with slices replaced: that tensor. Else null.
mlir::Value updated_within(mlir::Value value);

}  // namespace kernelc::ir
