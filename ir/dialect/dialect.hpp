// The dialects kc and kcl, their types, and small helpers that every op uses.
#pragma once

#include <mlir/Bytecode/BytecodeOpInterface.h>
#include <mlir/IR/Builders.h>
#include <mlir/IR/BuiltinTypes.h>
#include <mlir/IR/Dialect.h>
#include <mlir/IR/OpDefinition.h>
#include <mlir/IR/OpImplementation.h>

#include "ir/dialect/attributes.hpp"
#include "ir/dialect/registration.hpp"

// Generated from dialect.td and every family's types.td.
#include "ir/dialect/kc.decls.inc"
#include "ir/dialect/kcl.decls.inc"
#define GET_ATTRDEF_CLASSES
#include "ir/dialect/attrdef.decls.inc"
#define GET_TYPEDEF_CLASSES
#include "ir/dialect/typedef.decls.inc"

namespace kernelc::ir {

// On a function's arguments and results.
inline constexpr llvm::StringLiteral kNameAttribute = "kc.name";
inline constexpr llvm::StringLiteral kAliasAttribute = "kc.alias";

// Starts an error at an op, with its name: "kc.reduce: ".
mlir::InFlightDiagnostic error_at(mlir::Operation* op);

// The results of an op's region.
inline mlir::OperandRange yielded_by(mlir::Operation* op) { return op->getRegion(0).front().back().getOperands(); }

inline mlir::RankedTensorType tensor_type(mlir::Value value) {
  return mlir::cast<mlir::RankedTensorType>(value.getType());
}
inline bool is_tensor(mlir::Value value) { return mlir::isa<mlir::RankedTensorType>(value.getType()); }

inline bool is_sparse(mlir::Value value) { return mlir::isa<SparseType>(value.getType()); }

// A tensor's type, or that of the tensor which a sparse matrix stands for.
inline mlir::RankedTensorType dense_type(mlir::Value value) {
  return is_sparse(value) ? mlir::cast<SparseType>(value.getType()).getDense() : tensor_type(value);
}

// The sizes that a value's type declares. Those of a sparse matrix end with its number of entries, which is a `?`.
llvm::SmallVector<int64_t> declared_shape(mlir::Value value);

// The argument, or the pattern made of indices, whose entries a sparse value has. Calls must have been inlined.
mlir::Value pattern_of(mlir::Value sparse);

// Each op has one of these in the code that is generated for it. Both dialects call them all.
using OpLoader = void (*)(mlir::Dialect& dialect);

template <class Op>
void add_op(mlir::Dialect& dialect) {
  if (Op::getOperationName().split('.').first == dialect.getNamespace())
    mlir::RegisteredOperationName::insert<Op>(dialect);
}

// Attaches interfaces to what a context has loaded. See ir/interfaces/external_models.hpp.
using ModelLoader = void (*)(mlir::MLIRContext& context);

}  // namespace kernelc::ir
