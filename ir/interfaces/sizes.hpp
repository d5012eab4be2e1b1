// The sizes of a function's tensors, traced back as far as they can be, and spelled as index values.
#pragma once

#include <mlir/Dialect/Func/IR/FuncOps.h>

#include "ir/dialect/dialect.hpp"
#include "ir/interfaces/shapes.hpp"

namespace kernelc::ir {

// A size's leaves are extents of tensors whose ops it doesn't see through, and integers. Since it remembers values,
// no op may be erased while it lives.
class Sizes {
 public:
  explicit Sizes(mlir::func::FuncOp function) : function_(function) {}

  // Ask in the program's order, or a long chain of ops makes a deep recursion.
  Shape of(mlir::Value tensor);
  plan::Expression of_integer(mlir::Value integer);

  // An index value that is defined as early as it can be.
  mlir::Value value_of(const plan::Expression& size);
  // One for each `?` of the type.
  llvm::SmallVector<mlir::Value> values_for(mlir::RankedTensorType type, const Shape& shape);

  // A kc.broadcast_to or a kc.reshape_to of x. The type's element is x's.
  mlir::Value broadcast(mlir::OpBuilder& builder, mlir::Value x, mlir::RankedTensorType type, const Shape& shape);
  mlir::Value reshape(mlir::OpBuilder& builder, mlir::Value x, mlir::RankedTensorType type, const Shape& shape);

 private:
  std::optional<Shape> derive(mlir::OpResult tensor);
  std::optional<Shape> derive_for_experts(mlir::OpResult tensor);
  std::optional<Shape> derive_range(mlir::Operation* op);
  plan::Expression rows_of(mlir::Value sparse);
  Shape from_operands(mlir::RankedTensorType type, mlir::ValueRange sizes);
  bool is_visible_outside(const plan::Expression& size, mlir::Operation* op) const;
  plan::ValueId number_of(mlir::Value leaf);
  mlir::Value spell(const plan::Expression& size);

  mlir::func::FuncOp function_;
  llvm::DenseMap<mlir::Value, Shape> shapes_;
  llvm::DenseMap<mlir::Value, plan::Expression> integers_;
  llvm::DenseMap<mlir::Value, plan::ValueId> numbers_;
  std::vector<mlir::Value> leaves_;
  std::map<plan::Expression, mlir::Value, ExpressionOrder> values_;
};

}  // namespace kernelc::ir
