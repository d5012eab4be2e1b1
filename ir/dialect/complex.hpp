// Complex types: numbers, tensors and sparse matrices of complex<f64> or complex<f32>.
#pragma once

#include <mlir/IR/TypeUtilities.h>

#include "ir/dialect/dialect.hpp"

namespace kernelc::ir {

// Of a tensor or a sparse matrix. A number's is its own type.
inline mlir::Type element_type(mlir::Type type) {
  const auto sparse = mlir::dyn_cast<SparseType>(type);
  return mlir::getElementTypeOrSelf(sparse ? sparse.getDense() : type);
}

// The type of a number or a tensor, with another element type.
inline mlir::Type with_element(mlir::Type type, mlir::Type element) {
  const auto tensor = mlir::dyn_cast<mlir::RankedTensorType>(type);
  return tensor ? mlir::RankedTensorType::get(tensor.getShape(), element) : element;
}

inline bool is_complex(mlir::Type type) { return mlir::isa<mlir::ComplexType>(element_type(type)); }
inline bool is_complex(mlir::Value value) { return is_complex(value.getType()); }

// Whether an operand or a result is complex.
inline bool has_complex(mlir::Operation* op) {
  const auto is_wanted = [](mlir::Type type) { return is_complex(type); };
  return llvm::any_of(op->getOperandTypes(), is_wanted) || llvm::any_of(op->getResultTypes(), is_wanted);
}

// The type of each part of a number or a tensor: tensor<?xf64> for tensor<?xcomplex<f64>>. A real type is its own.
inline mlir::Type part_type(mlir::Type type) {
  const auto complex = mlir::dyn_cast<mlir::ComplexType>(element_type(type));
  return complex ? with_element(type, complex.getElementType()) : type;
}

// The type whose parts have this one. A complex type is its own.
inline mlir::Type complex_type(mlir::Type type) {
  return is_complex(type) ? type : with_element(type, mlir::ComplexType::get(element_type(type)));
}

}  // namespace kernelc::ir
