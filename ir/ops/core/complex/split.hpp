// What the pass kc-split-complex lends to the families whose ops need a rule of their own.
#pragma once

#include "ir/ops/core/complex/parts.hpp"
#include "ir/transforms/passes.hpp"

namespace kernelc::ir {

class ComplexSplitter;

struct SplitRule {
  // It may be null. It is called for every op with a complex operand or result, before any is split.
  void (*prepare)(mlir::Operation* op);
  // Gives what replaces the op's result, or null if the op is not its own. It builds before the op.
  mlir::Value (*split)(ComplexSplitter& splitter, mlir::Operation* op);
};

class ComplexSplitter {
 public:
  ComplexSplitter(mlir::MLIRContext* context, const Defaults& given) : builder(context), defaults(given) {}

  // In the program's order. An op that is replaced is left unused.
  void visit(mlir::Operation* op);

  // A part of a complex tensor or number: the value that it was made of if there is one, and else a view.
  mlir::Value part(mlir::Value z, bool imaginary);
  // A copy of the op, before it, on that part of each of its complex tensors and numbers.
  mlir::Operation* on_part(mlir::Operation* op, bool imaginary);
  // Whether the op is under the exact contract, by its own attribute or by default.
  bool is_exact(mlir::Operation* op) const;
  // Emits an error at the op, and gives its result.
  mlir::Value fail(mlir::Operation* op, const llvm::Twine& message);
  bool has_failed() const { return failed_; }

  mlir::OpBuilder builder;
  const Defaults& defaults;

 private:
  mlir::Value split(mlir::Operation* op);
  mlir::Value find_part(mlir::Value z, bool imaginary);

  llvm::DenseMap<std::pair<mlir::Value, int>, mlir::Value> parts_;
  llvm::DenseSet<mlir::Value> made_of_parts_;
  bool failed_ = false;
};

// Whether the op only shows its first operand, in another shape or as another kind of value.
bool only_shows_operand(mlir::Operation* op);

}  // namespace kernelc::ir
