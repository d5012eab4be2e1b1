// The operands of a dense product.
#pragma once

#include <array>

#include "ir/ops/linear/gemm.td.hpp"

namespace kernelc::ir {

// A matrix as a product sees it.
struct Matrix {
  const char* role = "";
  mlir::Value value;  // null for a c that isn't there
  // Where the value has its batch (-1 if it has none), its rows, and its terms or columns.
  std::array<int32_t, 3> axes{};

  mlir::RankedTensorType type() const { return mlir::cast<mlir::RankedTensorType>(value.getType()); }
  int64_t declared_size(int axis) const { return axes.at(axis) < 0 ? 1 : type().getDimSize(axes.at(axis)); }
};

// The operands of a kcl.tile_product, or of a kc.gemm after kc-flatten-batches: a is [batch, m, k], b is
// [batch, n, k], and the others are [batch, m, n].
struct Product {
  Matrix a, b, c, result;

  explicit Product(mlir::Operation* op);
};

// Whether the operand, or what it is a transpose of, is made of FP8 data and scales.
bool comes_with_scales(mlir::Value operand);

// ---- For the methods of both ops ----

mlir::LogicalResult verify_product_ranks(mlir::Operation* op);
void product_sizes(SizeRules& rules, mlir::Operation* op);
// Each entry of c is read before that entry of the result is written, and never again.
inline bool is_neither_a_nor_b(mlir::Operation* op, mlir::Value operand) {
  return !llvm::is_contained(op->getOperands().take_front(2), operand);
}
// The matrix as plugins take it: with a batch axis, and K last.
plan::ValueId oriented(Lowerer& lowerer, const Matrix& matrix);

}  // namespace kernelc::ir
