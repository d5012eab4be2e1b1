// The trait of the ops whose operands must have been made under their own scheme.
#pragma once

#include "ir/dialect/dialect.hpp"

namespace kernelc::ir {

mlir::LogicalResult verify_same_scheme(mlir::Operation* op);

template <class Op>
// NOLINTNEXTLINE(bugprone-crtp-constructor-accessibility): mlir::Op inherits from traits, not the op itself.
struct SameScheme : mlir::OpTrait::TraitBase<Op, SameScheme> {
  static mlir::LogicalResult verifyTrait(mlir::Operation* op) { return verify_same_scheme(op); }
};

}  // namespace kernelc::ir
