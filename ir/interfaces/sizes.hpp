// The sizes of a function's tensors, traced back as far as they can be, and spelled as index values.
#pragma once

#include <mlir/Dialect/Func/IR/FuncOps.h>

#include "ir/interfaces/op_interfaces.hpp"

namespace kernelc::ir {

// A size's leaves are integers, and the extents of tensors that can't be traced further. A Sizes caches MLIR
// values, so no op may be erased while one exists.
class Sizes : public SizeSource {
 public:
  explicit Sizes(mlir::func::FuncOp function) : function_(function) {}

  // Ask in the program's order: a size is traced through only so many ops that it has not been asked about.
  Shape of(mlir::Value tensor) override;
  plan::Expression of_integer(mlir::Value integer) override;
  plan::Expression rows_of(mlir::Value sparse);

  // An index value that is defined as early as it can be.
  mlir::Value value_of(const plan::Expression& size);
  // One for each `?` of the type.
  llvm::SmallVector<mlir::Value> values_for(mlir::RankedTensorType type, const Shape& shape);

  // A kcl.broadcast_to or a kcl.reshape_to of x. The type's element is x's.
  mlir::Value broadcast(mlir::OpBuilder& builder, mlir::Value x, mlir::RankedTensorType type, const Shape& shape);
  mlir::Value reshape(mlir::OpBuilder& builder, mlir::Value x, mlir::RankedTensorType type, const Shape& shape);

 private:
  std::optional<Shape> derive(mlir::OpResult tensor);
  bool can_spell_after(const plan::Expression& size, mlir::Operation* op) const;
  plan::ValueId number_of(mlir::Value leaf);
  mlir::Value spell(const plan::Expression& size);

  mlir::func::FuncOp function_;
  int depth_ = 0;
  llvm::DenseMap<mlir::Value, Shape> shapes_;
  llvm::DenseMap<mlir::Value, plan::Expression> integers_;
  llvm::DenseMap<mlir::Value, plan::ValueId> numbers_;
  std::vector<mlir::Value> leaves_;
  std::map<plan::Expression, mlir::Value, ExpressionOrder> values_;
};

// The op of arith that does to two index values what this kind of expression does.
mlir::Value create_arithmetic(mlir::OpBuilder& builder, mlir::Location place, plan::Expression::Kind kind,
                              mlir::Value left, mlir::Value right);

}  // namespace kernelc::ir
