// The kc dialect's C++ classes, and what their users share.
#pragma once

#include <mlir/Bytecode/BytecodeOpInterface.h>
#include <mlir/IR/Builders.h>
#include <mlir/IR/BuiltinTypes.h>
#include <mlir/IR/Dialect.h>
#include <mlir/IR/OpDefinition.h>
#include <mlir/IR/OpImplementation.h>
#include <mlir/Interfaces/SideEffectInterfaces.h>

#include <array>
#include <cstdint>
#include <vector>

namespace kernelc::ir {

// On a function's arguments and results.
inline constexpr llvm::StringLiteral kNameAttribute = "kc.name";
inline constexpr llvm::StringLiteral kAliasAttribute = "kc.alias";

// Starts an error at an op, with its name: "kc.gemm: ".
mlir::InFlightDiagnostic error_at(mlir::Operation* op);

// These read a verified attribute, however it was spelled.
bool flag_of(mlir::Attribute attribute);
double real_of(mlir::Attribute attribute);
int64_t count_of(mlir::Attribute attribute);
llvm::StringRef word_of(mlir::Attribute attribute);
std::vector<int64_t> counts_of(mlir::Attribute attribute);

// Whether an attribute is a list, [1, 2] or array<i64: 1, 2>, of integers from `least` to `most`.
bool is_counts(mlir::Attribute attribute, int64_t least, int64_t most);
// Whether an attribute is an integer from `least` to `most`.
bool is_count(mlir::Attribute attribute, int64_t least, int64_t most);
// Whether an attribute is a finite number.
bool is_real(mlir::Attribute attribute);

// The type of the op's first result must allow this shape.
mlir::LogicalResult verify_result_shape(mlir::Operation* op, llvm::ArrayRef<int64_t> shape);
mlir::LogicalResult verify_attributes(mlir::Operation* op);
// Native FP64 meets only the standard contract. The message says which of the two came from a default.
mlir::LogicalResult verify_native(mlir::Operation* op, bool default_fp64, bool default_contract);
mlir::LogicalResult verify_same_scheme(mlir::Operation* op);
mlir::LogicalResult verify_fused_exprs(mlir::Operation* op);

// Each family of ops has its own .td, header and source file, and one of these there.
void add_expert_ops(mlir::Dialect& dialect);
void add_sparse_ops(mlir::Dialect& dialect);
void add_scaled_ops(mlir::Dialect& dialect);
void add_solver_ops(mlir::Dialect& dialect);
void add_tensor_ops(mlir::Dialect& dialect);

template <class... Ops>
void add_ops(mlir::Dialect& dialect) {
  (mlir::RegisteredOperationName::insert<Ops>(dialect), ...);
}

// NOLINTBEGIN(bugprone-crtp-constructor-accessibility): mlir::Op inherits from traits, not the op itself.

// The op has only attributes that it declares, with values that they allow.
template <class Op>
struct CheckedAttributes : mlir::OpTrait::TraitBase<Op, CheckedAttributes> {
  static mlir::LogicalResult verifyTrait(mlir::Operation* op) { return verify_attributes(op); }
};

// The op's operands were made under its own scheme.
template <class Op>
struct SameScheme : mlir::OpTrait::TraitBase<Op, SameScheme> {
  static mlir::LogicalResult verifyTrait(mlir::Operation* op) { return verify_same_scheme(op); }
};

// See ir/interfaces/fused_op.hpp.
template <class Op>
struct HasFusedExprs : mlir::OpTrait::TraitBase<Op, HasFusedExprs> {
  static mlir::LogicalResult verifyTrait(mlir::Operation* op) { return verify_fused_exprs(op); }
};

// NOLINTEND(bugprone-crtp-constructor-accessibility)

}  // namespace kernelc::ir

#include "ir/dialect_decls.inc"
#define GET_ATTRDEF_CLASSES
#include "ir/attrdef_decls.inc"
#define GET_TYPEDEF_CLASSES
#include "ir/typedef_decls.inc"
#define GET_OP_CLASSES
#include "ir/op_decls.inc"

namespace kernelc::ir {

// The results of an op's region.
inline mlir::OperandRange yielded_by(mlir::Operation* op) { return op->getRegion(0).front().back().getOperands(); }

inline mlir::RankedTensorType tensor_type(mlir::Value value) {
  return mlir::cast<mlir::RankedTensorType>(value.getType());
}
inline bool is_tensor(mlir::Value value) { return mlir::isa<mlir::RankedTensorType>(value.getType()); }

// A matrix as a product sees it.
struct Matrix {
  const char* role = "";
  mlir::Value value;  // null for a c that isn't there
  // Where the value has its batch (-1 if it has none), its rows, and its terms or columns.
  std::array<int32_t, 3> axes{};

  mlir::RankedTensorType type() const { return mlir::cast<mlir::RankedTensorType>(value.getType()); }
  int64_t declared_size(int axis) const { return axes.at(axis) < 0 ? 1 : type().getDimSize(axes.at(axis)); }
};

// Two sizes that must be equal. The verifier checks those that are static, and the plan the rest.
struct Agreement {
  Matrix left;
  int left_axis = 0;
  Matrix right;
  int right_axis = 0;
  const char* fault = "";
};

// The operands of a kc.gemm or a kc.tile_product: a is [batch, m, k], b is [batch, n, k], the others [batch, m, n].
struct Product {
  Matrix a, b, c, result;

  explicit Product(mlir::Operation* op);
  std::vector<Agreement> agreements() const;
};

}  // namespace kernelc::ir
