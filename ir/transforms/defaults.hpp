// Helpers for an op's `apply_defaults`.
#pragma once

#include "ir/interfaces/op_interfaces.hpp"

namespace kernelc::ir {

// If the operand holds f64, sets whichever of fp64 and a contract (accuracy or bits) the op declares and the
// program left out.
mlir::LogicalResult apply_fp64_defaults(mlir::Operation* op, mlir::Value operand, const Defaults& defaults);

// The op's own `scaling`, or else the default.
Scaling scaling_or_default(mlir::Operation* op, const Defaults& defaults);

inline void apply_scaling_default(mlir::Operation* op, const Defaults& defaults) {
  op->setAttr("scaling", enum_attribute(op->getContext(), scaling_or_default(op, defaults)));
}

}  // namespace kernelc::ir
