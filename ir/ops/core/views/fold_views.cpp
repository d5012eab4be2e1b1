// Folds views that show a tensor as it is, and joins a view of a view into one.
#include <mlir/Dialect/Tensor/IR/Tensor.h>
#include <mlir/Dialect/Utils/IndexingUtils.h>
#include <mlir/Dialect/Utils/StaticValueUtils.h>

#include "ir/ops/core/views/broadcast.td.hpp"
#include "ir/ops/core/views/reshape.td.hpp"
#include "ir/ops/core/views/transpose.td.hpp"
#include "ir/transforms/canonicalize.hpp"

namespace kernelc::ir {
namespace {

namespace tensor = mlir::tensor;
using mlir::LogicalResult;
using mlir::PatternRewriter;
using mlir::Value;

LogicalResult fold_transpose(TransposeOp op, PatternRewriter& rewriter) {
  std::vector<int64_t> axes = op.axes();
  auto inner = op.getX().getDefiningOp<TransposeOp>();
  if (!inner) return mlir::failure();
  // A type may declare a size that the operand leaves open, and later passes count on that.
  const mlir::RankedTensorType source = inner.getX().getType();
  const std::vector<int64_t> inner_axes = inner.axes();
  if (!llvm::equal(mlir::applyPermutation(source.getShape(), inner_axes), inner.getType().getShape()))
    return mlir::failure();
  for (int64_t& axis : axes) axis = inner_axes[axis];
  if (llvm::is_sorted(axes) && source == op.getType()) return replace_uses(rewriter, op, inner.getX());
  return replace_uses(
      rewriter, op,
      TransposeOp::create(rewriter, op.getLoc(), op.getType(), inner.getX(), rewriter.getI64ArrayAttr(axes)));
}

// Reshapes keep the order and the number of elements, which settle the size of a single `?`.
LogicalResult fold_reshape(ReshapeOp op, PatternRewriter& rewriter) {
  if (op->getNumOperands() > 1) return mlir::failure();
  Value source = op.getX();
  if (auto inner = source.getDefiningOp<ReshapeOp>(); inner && source.getType() != op.getType())
    source = inner.getX();
  return replace_uses(rewriter, op, source);
}

LogicalResult fold_broadcast(BroadcastOp op, PatternRewriter& rewriter) {
  const Value x = op->getOperand(0);
  const bool repeats_nothing =
      op.getType().hasStaticShape() || op->getOperands().drop_front() == mlir::ValueRange(x);
  return replace_uses(rewriter, op, repeats_nothing ? x : Value());
}

LogicalResult fold_cast(tensor::CastOp op, PatternRewriter& rewriter) {
  return replace_uses(rewriter, op, op.getSource());
}

LogicalResult fold_concat(tensor::ConcatOp op, PatternRewriter& rewriter) {
  return replace_uses(rewriter, op, op.getInputs().size() == 1 ? op.getInputs().front() : Value());
}

LogicalResult fold_slice(tensor::ExtractSliceOp op, PatternRewriter& rewriter) {
  const bool is_whole = op.getType().hasStaticShape() && mlir::areAllConstantIntValue(op.getMixedOffsets(), 0) &&
                        mlir::areAllConstantIntValue(op.getMixedStrides(), 1);
  return replace_uses(rewriter, op, is_whole ? op.getSource() : Value());
}

const Registration<PatternLoader> kViewPatterns([](mlir::RewritePatternSet& patterns) {
  patterns.add(fold_transpose)
      .add(fold_reshape)
      .add(fold_broadcast)
      .add(fold_cast)
      .add(fold_concat)
      .add(fold_slice);
});

}  // namespace
}  // namespace kernelc::ir
