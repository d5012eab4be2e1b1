// What the lowerings of blocked.td share: a binary recursion over blocks, written as the plan's counted loops.
//
// Halving a range of blocks until one is left visits the leaves in order. The one update that follows leaf j comes
// from the largest half that ends with j, whose length is the lowest set bit of j + 1. It goes to as many blocks
// after j. So sizes known only at run time need no recursion in the plan.
#pragma once

#include "ir/lowering/lowering.hpp"

namespace kernelc::ir {

// Rows, or columns, from `first` up to `end`.
struct Span {
  plan::Expression first;
  plan::Expression end;

  plan::Expression size() const { return end - first; }
};

plan::Expression lowest_bit(const plan::Expression& number);
// `condition` is 1 or 0.
plan::Expression pick(const plan::Expression& condition, const plan::Expression& if_so,
                      const plan::Expression& otherwise);

// An axis, cut into blocks of a leaf's width. The last may be shorter, and an empty axis has one empty block.
class Blocks {
 public:
  // If `backward`, they are numbered from the last. That moves none of their edges, so they stay aligned.
  explicit Blocks(plan::Expression size, bool backward = false);

  // The same blocks, up to a smaller size.
  Blocks leading(plan::Expression size) const;

  const plan::Expression& count() const { return count_; }
  // False if the size is known to be one block at most. The plan then needs no update.
  bool may_be_several() const { return !is_one(count_); }

  // Of the blocks from `first` up to `end`, or as many of them as there are.
  Span span(const plan::Expression& first, const plan::Expression& end) const;
  Span leaf(const plan::Expression& index) const { return span(index, index + whole(1)); }
  // The largest half that ends with this leaf, and the blocks that it updates.
  Span half_ending_with(const plan::Expression& index) const;
  Span half_after(const plan::Expression& index) const;

 private:
  plan::Expression size_;
  bool backward_;
  plan::Expression width_;
  plan::Expression count_;
};

// The tensor as [batch, rows, columns]. A vector is one column, whether or not it is `transposed`.
plan::ValueId as_matrices(FunctionBuilder& builder, plan::ValueId tensor, bool transposed = false);
// The tensor with a leading axis of size 1, unless it has this rank already.
plan::ValueId as_batch(FunctionBuilder& builder, plan::ValueId tensor, int32_t rank);

// How a leaf uses a triangular block.
struct TriangularUse {
  bool solve = true;
  bool lower = true;
  bool conj = false;
  bool unit_diagonal = false;
};

struct UpdateBlocks {
  plan::ValueId a;  // [batch, m, k]
  plan::ValueId b;  // [batch, n, k]
  plan::ValueId c;  // [batch, m, n]
};

mlir::LogicalResult verify_update(mlir::Operation* op);

// Writes the steps of one op of blocked.td.
class Recursion {
 public:
  // Gives the op's results their memory, and copies the operand to the first.
  Recursion(Lowerer& lowerer, mlir::Operation* op, mlir::Value overwritten);

  void repeat(plan::Expression count, llvm::function_ref<void(const plan::Expression& index)> write);
  void unless_empty(const Span& span, llvm::function_ref<void()> write);

  // A part of each of a batch's vectors or matrices.
  plan::ValueId block(plan::ValueId batch, std::initializer_list<Span> spans);
  Span all(plan::ValueId batch, int32_t axis) const { return {whole(0), builder_.shape(batch)[axis]}; }
  plan::ValueId transposed(plan::ValueId matrices) { return builder_.view(matrices, {0, 2, 1}); }

  // With a `failure`, a pivot that fails leaves that message as the call's status.
  void factor(const PlanOp& leaf, plan::Attributes attributes, std::vector<plan::ValueId> outputs,
              plan::Expression first, const std::string& failure);
  void apply_triangular(const TriangularUse& use, plan::ValueId a, plan::ValueId x);
  void swap_rows(plan::ValueId pivots, plan::Expression first, plan::ValueId x);
  // Lowers the op's region, which can be done only once.
  void update(const UpdateBlocks& blocks);

 private:
  Lowerer& lowerer_;
  FunctionBuilder& builder_ = lowerer_.builder;
  mlir::Operation* op_;
  std::string place_ = short_place_of(op_);
  int32_t depth_;  // of the plan's loops
};

}  // namespace kernelc::ir
