// What the pass kc-fused-exprs lends to an op's `to_fused`.
#pragma once

#include "ir/fusion/fused_expr.hpp"
#include "ir/interfaces/sizes.hpp"

namespace kernelc::ir {

// The operands of an op with fused expressions, while those are being written.
struct FusedOperands {
  // Adds an instruction that gives the value: a constant if it is one, and else a load.
  int load(FusedExpr& expr, mlir::Value value);
  llvm::SmallVector<mlir::Value> all() const;

  llvm::SmallVector<mlir::Value> own;
  llvm::SmallVector<mlir::Value> loaded;
  llvm::SmallVector<mlir::Value> indexed;
};

// The type of the tensor that holds a number on the device.
mlir::RankedTensorType rank_0_type(mlir::Value number);

class FusedRewriter {
 public:
  explicit FusedRewriter(mlir::func::FuncOp function) : sizes(function), builder(function.getContext()) {}

  // Turns the op's size rules into checks, and calls its `to_fused`. An op that is replaced is left unused.
  mlir::LogicalResult rewrite(mlir::Operation* op);

  // ---- For `to_fused` ----

  // Of the op's first result, as its `sizes` gave it.
  const Shape& result_shape() const { return result_shape_; }
  // Puts a value that has just been made in place of the op's first result.
  void replace(mlir::Value replacement);
  // Emits an error at the op.
  void fail(std::string_view message);

  // A number as a tensor of rank 0.
  mlir::Value as_tensor(mlir::Value number);
  // Says which tensor holds a number that the op computes.
  void set_tensor(mlir::Value number, mlir::Value tensor) { tensors_[number] = tensor; }

  Sizes sizes;
  mlir::OpBuilder builder;        // it inserts before the op
  bool has_indexed_loads = true;  // whether the target's plugin is new enough to run `load_at` itself

 private:
  EqualSizes& equal_in(mlir::Block* block);
  void require(const SizeRule& rule);

  std::map<mlir::Block*, EqualSizes> equal_;
  llvm::DenseMap<mlir::Value, mlir::Value> tensors_;
  mlir::Operation* op_ = nullptr;
  Shape result_shape_;
  bool failed_ = false;
};

}  // namespace kernelc::ir
