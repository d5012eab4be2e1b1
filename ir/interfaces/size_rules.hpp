// What narrow products, attention, quantising and experts demand of their operands' sizes. A verifier checks the
// rules whose sizes are static, and the rest become kc.require ops.
#pragma once

#include "ir/dialect/dialect.hpp"
#include "plan/plan.hpp"

namespace kernelc::ir {

// The op's ranks and attributes must have been verified.
mlir::LogicalResult verify_size_rules(mlir::Operation* op);

// Inserts them before the op.
void require_size_rules(mlir::Operation* op);

// Inserts one kc.require before the op, whose message names the op even when that has been rewritten.
void require_for(mlir::Operation* op, mlir::Value left, plan::Require::Relation relation, mlir::Value right,
                 std::string_view fault);

}  // namespace kernelc::ir
