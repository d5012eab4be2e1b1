// Folds the ops of arith and math where the outcome has the bits that any backend would have given.
#include <llvm/ADT/TypeSwitch.h>
#include <mlir/Dialect/Arith/IR/Arith.h>
#include <mlir/Dialect/Math/IR/Math.h>
#include <mlir/Dialect/Tensor/IR/Tensor.h>
#include <mlir/IR/Matchers.h>
#include <mlir/IR/TypeUtilities.h>

#include "ir/fusion/element_ops.hpp"
#include "ir/ops/core/views/broadcast.td.hpp"
#include "ir/transforms/canonicalize.hpp"

namespace kernelc::ir {
namespace {

namespace arith = mlir::arith;
using mlir::Operation;
using mlir::Value;

// ---- Identities ----

// What a tensor repeats, or else the value itself.
Value repeated_by(Value value) {
  while (mlir::isa_and_present<BroadcastOp, BroadcastToOp, mlir::tensor::SplatOp>(value.getDefiningOp()))
    value = value.getDefiningOp()->getOperand(0);
  return value;
}

bool is_single_or_double(Value value) {
  return mlir::isa<mlir::Float32Type, mlir::Float64Type>(mlir::getElementTypeOrSelf(value));
}

// Arithmetic quiets a signalling NaN, and a GPU's replaces any NaN by its own. So x * 1 is x only if x has been
// through arithmetic already. FP8 is left alone, since it saturates.
bool is_kept_by_arithmetic(Value value) {
  return mlir::getElementTypeOrSelf(value).getIntOrFloatBitWidth() >= 16 &&
         mlir::isa_and_present<arith::AddFOp, arith::SubFOp, arith::MulFOp, arith::DivFOp, arith::SIToFPOp,
                               arith::UIToFPOp, mlir::math::FmaOp>(value.getDefiningOp());
}

// Whether the op gives back its left operand when this is its right one.
bool is_neutral(Operation* op, Value operand) {
  const Value number = repeated_by(operand);
  const auto is = [&](auto pattern) { return mlir::matchPattern(number, pattern); };
  llvm::APInt bits;
  return llvm::TypeSwitch<Operation*, bool>(op)
      .Case<arith::AddIOp, arith::SubIOp, arith::OrIOp, arith::XOrIOp, arith::ShLIOp, arith::ShRSIOp,
            arith::ShRUIOp>([&](auto) { return is(mlir::m_Zero()); })
      .Case<arith::MulIOp, arith::DivSIOp, arith::DivUIOp, arith::FloorDivSIOp, arith::CeilDivSIOp,
            arith::CeilDivUIOp>([&](auto) { return is(mlir::m_One()); })
      .Case([&](arith::AndIOp) { return is(mlir::m_ConstantInt(&bits)) && bits.isAllOnes(); })
      .Case<arith::MulFOp, arith::DivFOp>([&](auto) { return is(mlir::m_OneFloat()); })
      // -0 + 0 is +0.
      .Case([&](arith::AddFOp) { return is(mlir::m_NegZeroFloat()); })
      .Case([&](arith::SubFOp) { return is(mlir::m_PosZeroFloat()); })
      .Default([](Operation*) { return false; });
}

Value unchanged_operand(Operation* op) {
  if (auto outer = mlir::dyn_cast<arith::NegFOp>(op)) {
    auto inner = outer.getOperand().getDefiningOp<arith::NegFOp>();
    // Narrower types are negated by way of f32, which quiets a NaN.
    return inner && is_single_or_double(inner) ? inner.getOperand() : nullptr;
  }
  if (op->getNumOperands() != 2) return nullptr;
  for (unsigned side = 0; side < (op->hasTrait<mlir::OpTrait::IsCommutative>() ? 2U : 1U); ++side) {
    const Value kept = op->getOperand(side);
    const bool is_float = mlir::isa<mlir::FloatType>(mlir::getElementTypeOrSelf(kept));
    if (is_neutral(op, op->getOperand(1 - side)) && (!is_float || is_kept_by_arithmetic(kept))) return kept;
  }
  return nullptr;
}

// ---- Constants ----

// MLIR's folders wrap around as kernels do, and decline a division by 0 or too long a shift.
mlir::TypedAttr integer_result(Operation* op, llvm::ArrayRef<mlir::Attribute> operands) {
  llvm::SmallVector<mlir::OpFoldResult> folded;
  if (failed(op->fold(operands, folded)) || folded.size() != 1) return nullptr;
  const auto result = mlir::dyn_cast<mlir::Attribute>(folded.front());
  const bool is_number = mlir::isa_and_present<mlir::IntegerAttr, mlir::SplatElementsAttr>(result);
  return is_number ? mlir::cast<mlir::TypedAttr>(result) : nullptr;
}

// Only the operations that IEEE 754 rounds correctly, and no NaN, whose bits are the hardware's choice.
mlir::TypedAttr float_result(Operation* op) {
  llvm::APFloat left(0.0);
  llvm::APFloat right(0.0);
  if (!mlir::isa<arith::AddFOp, arith::SubFOp, arith::MulFOp, arith::DivFOp>(op) ||
      !is_single_or_double(op->getResult(0)) ||
      !mlir::matchPattern(op->getOperand(0), mlir::m_ConstantFloat(&left)) ||
      !mlir::matchPattern(op->getOperand(1), mlir::m_ConstantFloat(&right))) {
    return nullptr;
  }
  const llvm::APFloat result = mlir::isa<arith::AddFOp>(op)   ? left + right
                               : mlir::isa<arith::SubFOp>(op) ? left - right
                               : mlir::isa<arith::MulFOp>(op) ? left * right
                                                              : left / right;
  if (result.isNaN()) return nullptr;
  const mlir::Type type = op->getResult(0).getType();
  if (const auto tensor = mlir::dyn_cast<mlir::ShapedType>(type))
    return mlir::DenseElementsAttr::get(tensor, result);
  return mlir::FloatAttr::get(type, result);
}

// Numbers and splats only, so that folding makes no large constant.
mlir::TypedAttr constant_result(Operation* op) {
  llvm::SmallVector<mlir::Attribute> operands;
  for (const Value operand : op->getOperands()) {
    if (!mlir::matchPattern(operand, mlir::m_Constant(&operands.emplace_back())) ||
        !mlir::isa<mlir::IntegerAttr, mlir::FloatAttr, mlir::SplatElementsAttr>(operands.back())) {
      return nullptr;
    }
  }
  const auto type = mlir::dyn_cast<mlir::ShapedType>(op->getResult(0).getType());
  if (type && !type.hasStaticShape()) return nullptr;
  return is_host_arithmetic(op) ? integer_result(op, operands) : float_result(op);
}

struct FoldArithmetic : mlir::RewritePattern {
  explicit FoldArithmetic(mlir::MLIRContext* context) : RewritePattern(MatchAnyOpTypeTag(), 1, context) {}

  mlir::LogicalResult matchAndRewrite(Operation* op, mlir::PatternRewriter& rewriter) const override {
    if (!is_element_op(op) || op->getNumResults() != 1) return mlir::failure();
    if (const Value operand = unchanged_operand(op)) return replace_uses(rewriter, op, operand);
    const mlir::TypedAttr result = constant_result(op);
    if (!result || result.getType() != op->getResult(0).getType()) return mlir::failure();
    return replace_uses(rewriter, op, arith::ConstantOp::create(rewriter, op->getLoc(), result));
  }
};

// A size that the type declares is a constant. Its tensor's own op checks that.
mlir::LogicalResult fold_static_dim(mlir::tensor::DimOp op, mlir::PatternRewriter& rewriter) {
  const mlir::RankedTensorType type = tensor_type(op.getSource());
  const int64_t axis = op.getConstantIndex().value_or(-1);
  if (axis < 0 || axis >= type.getRank() || type.isDynamicDim(axis)) return mlir::failure();
  const mlir::IntegerAttr size = rewriter.getIndexAttr(type.getDimSize(axis));
  return replace_uses(rewriter, op, arith::ConstantOp::create(rewriter, op.getLoc(), size));
}

const Registration<PatternLoader> kArithmeticPatterns([](mlir::RewritePatternSet& patterns) {
  patterns.add<FoldArithmetic>(patterns.getContext()).add(fold_static_dim);
});

}  // namespace
}  // namespace kernelc::ir
