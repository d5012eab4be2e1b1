// For the `lower` of the ops on sparse matrices. A sparse argument's plan value is its pattern, that of a
// kc.edge_pattern is its format, and that of any other sparse value is the tensor of its values.
#pragma once

#include "ir/lowering/lowering.hpp"

namespace kernelc::ir {

// The ops that walk the pattern, in their order.
std::vector<mlir::Operation*> readers_of_format(mlir::Value pattern);
// The attributes of a format that serves them all.
plan::Attributes format_for(llvm::ArrayRef<mlir::Operation*> readers);

// The tensor of a sparse value's values. Every entry of a bare pattern is a one, of this element type.
plan::ValueId values_as(Lowerer& lowerer, mlir::Value sparse, mlir::Type element);

// Collects a launch's operands, with the axes that plugins expect. The first is the format of the op's pattern.
class SparseLaunch {
 public:
  // `with_heads` is the dense operand that says how many heads there are.
  SparseLaunch(Lowerer& lowerer, mlir::Operation* op, mlir::Value with_heads);

  // As [n, heads, d].
  plan::ValueId features(mlir::Value tensor);
  // As [n, heads].
  plan::ValueId scalars(plan::ValueId tensor);
  plan::ValueId scalars(mlir::Value tensor);

  void read_features(mlir::ValueRange tensors) {
    for (const mlir::Value tensor : tensors) launch.inputs.push_back(features(tensor));
  }

  void add(const PlanOp& launched, plan::Attributes attributes) {
    lowerer_.builder.launch(launched, std::move(attributes), std::move(launch));
  }

  plan::Launch launch;

 private:
  plan::ValueId for_all_heads(plan::ValueId tensor);

  Lowerer& lowerer_;
  plan::Expression heads_ = whole(1);
};

}  // namespace kernelc::ir
