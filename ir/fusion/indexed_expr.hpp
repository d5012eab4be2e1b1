// Writes a fused expression that computes coordinates. An op that only moves elements says where each place of its
// result comes from. This reverses a vector:
//
//     IndexedExpr writer(rewriter.sizes);
//     const int from = writer.apply("subi", writer.size(length - whole(1)), writer.expr.index(0));
//     writer.replace(rewriter, op, writer.load_at(x, {from}));
#pragma once

#include "ir/fusion/fused_rewriter.hpp"

namespace kernelc::ir {

class IndexedExpr {
 public:
  explicit IndexedExpr(Sizes& sizes) : sizes_(sizes) {}

  // The coordinates of the place that is being computed.
  std::vector<int> indices(int64_t rank);
  int size(const plan::Expression& size);
  // Of two i64.
  int apply(std::string opcode, int left, int right) {
    return expr.apply(std::move(opcode), KC_ELEMENT_I64, {left, right});
  }
  // The place's number in row-major order.
  int linear(llvm::ArrayRef<int> coordinates, llvm::ArrayRef<plan::Expression> shape);
  int load_at(mlir::Value tensor, std::vector<int> coordinates);

  // Replaces the op by a kcl.elementwise that stores the value.
  void replace(FusedRewriter& rewriter, mlir::Operation* op, int value);

  FusedExpr expr;
  FusedOperands operands;

 private:
  Sizes& sizes_;
};

// The message of an op's `check_index`, with the op's place and name before the fault.
std::string check_message(mlir::Operation* op, std::string_view fault);

}  // namespace kernelc::ir
