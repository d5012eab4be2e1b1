// Helpers for an op's `widen`.
#pragma once

#include "ir/interfaces/op_interfaces.hpp"

namespace kernelc::ir {

// If the op's first result holds f64, extends each operand that holds a narrower float.
void widen_operands(mlir::Operation* op);

// Whether a product's operands were extended by its `widen`, and not by the program.
bool is_widened(mlir::Operation* op);

// No op can meet both of these defaults.
inline bool asks_native_and_exact(const Defaults& defaults) {
  return defaults.fp64 == "native" && defaults.accuracy == "exact";
}

// Gives fp64 = "auto", with a remark, to a widened op that the default can't serve. The program could not have
// named another, since the op's operands were narrow.
void pass_over_default_fp64(mlir::Operation* op, const Defaults& defaults);

}  // namespace kernelc::ir
