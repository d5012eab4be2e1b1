// An op with an f64 result works in f64, so that the result has f64's range and precision:
//
//     %s = kc.reduce %x {kind = "sum"} : (tensor<?xf32>) -> tensor<f64>
//
// becomes
//
//     %wide = arith.extf %x : tensor<?xf32> to tensor<?xf64>
//     %s = kc.reduce %wide {kind = "sum"} : (tensor<?xf64>) -> tensor<f64>
//
// Every op sums in f32 at least, so of those with an f32 result only attention needs the same.
#include <llvm/ADT/TypeSwitch.h>
#include <mlir/Dialect/Arith/IR/Arith.h>

#include "ir/ops/core/tensor_ops.hpp"
#include "ir/ops/quantize/scaled_ops.hpp"
#include "ir/ops/sparse/sparse_ops.hpp"
#include "ir/ops/stencil/solver_ops.hpp"
#include "ir/transforms/passes.hpp"

namespace kernelc::ir {
namespace {

using mlir::Operation;
using mlir::Value;

// Patterns and what is f64 already stay as they are.
Value extended_to_f64(mlir::OpBuilder& builder, mlir::Location place, Value value) {
  mlir::RankedTensorType narrow = dense_type(value);
  if (!narrow.getElementType().isFloat() || narrow.getElementType().isF64()) return value;
  const mlir::RankedTensorType wide = narrow.clone(builder.getF64Type());
  if (!is_sparse(value)) return mlir::arith::ExtFOp::create(builder, place, wide, value);
  llvm::SmallVector<int64_t> entries{mlir::ShapedType::kDynamic};
  llvm::append_range(entries, narrow.getShape().drop_front(2));
  const Value values = ValuesOp::create(builder, place, narrow.clone(entries), value);
  return WithValuesOp::create(builder, place, SparseType::get(builder.getContext(), wide), value,
                              extended_to_f64(builder, place, values));
}

// The operands before `first` give only a pattern.
void widen_operands(Operation* op, unsigned first = 0) {
  if (!dense_type(op->getResult(0)).getElementType().isF64()) return;
  mlir::OpBuilder builder(op);
  for (mlir::OpOperand& operand : op->getOpOperands().drop_front(first))
    operand.set(extended_to_f64(builder, op->getLoc(), operand.get()));
}

bool is_dequantized(Value factor) {
  while (auto transpose = factor.getDefiningOp<TransposeOp>()) factor = transpose.getX();
  return factor.getDefiningOp<DequantizeOp>() != nullptr;
}

// A recipe or a kc.dequantize asks for FP8 units, and those sum in f32.
void widen_product(GemmOp op, const Defaults& defaults) {
  const llvm::StringRef recipe = op.getScaling().value_or(defaults.scaling);
  if (op.is_fp64() || is_one_of(recipe, kRecipeWords) || is_dequantized(op.getA()) || is_dequantized(op.getB()))
    return;
  widen_operands(op);
  // Stored recipes may have one for it, and this says where.
  if (op.is_fp64()) op.setScalingAttr(mlir::StringAttr::get(op.getContext(), recipe));
}

// An op with narrow operands may not name `fp64`, so it has no way out of a default that can't serve it.
void pass_over_unfit_default(Operation* op, const Defaults& defaults) {
  const bool is_unfit = (defaults.fp64 == "native" && defaults.accuracy == "exact") ||
                        (defaults.fp64 == "int64" && mlir::isa<GemmOp>(op));
  if (!is_unfit || !mlir::isa<GemmOp, SpmmOp>(op) || !is_widened(op)) return;
  op->setAttr("fp64", mlir::StringAttr::get(op->getContext(), "auto"));
  mlir::emitRemark(op->getLoc()) << op->getName().getStringRef()
                                 << ": its f64 result makes it an f64 op, which fp64 = \"" << defaults.fp64
                                 << "\" can't serve, so it takes \"auto\"";
}

// Its log-sum-exp has the type of the sums, and is rounded back to the type that the program declares.
void widen_sparse_attention(SparseAttentionOp op) {
  widen_operands(op, 1);
  Value lse = op.getLse();
  const mlir::Type sums = sum_type_of(op.getQ());
  if (!lse || tensor_type(lse).getElementType() == sums) return;
  mlir::RankedTensorType declared = tensor_type(lse);
  lse.setType(declared.clone(sums));
  mlir::OpBuilder builder(op.getContext());
  builder.setInsertionPointAfter(op);
  auto rounded = mlir::arith::TruncFOp::create(builder, op.getLoc(), declared, lse);
  lse.replaceAllUsesExcept(rounded, rounded);
}

// A GPU rounds the weights to the operands' type, which an f32 result would show.
void widen_attention(AttentionOp op, const Defaults& defaults) {
  const mlir::Type result = op.getType().getElementType();
  if (op.getQ().getType().getElementType() == result ||
      is_one_of(op.getScaling().value_or(defaults.scaling), kRecipeWords)) {
    return;
  }
  mlir::OpBuilder builder(op);
  for (mlir::OpOperand& operand : op->getOpOperands().take_front(3)) {
    const mlir::Type wide = tensor_type(operand.get()).clone(result);
    operand.set(mlir::arith::ExtFOp::create(builder, op.getLoc(), wide, operand.get()));
  }
}

}  // namespace

// An extension that the program wrote has a place of its own.
bool is_widened(Operation* op) {
  auto extension = op->getOperand(1).getDefiningOp<mlir::arith::ExtFOp>();
  return extension && extension.getLoc() == op->getLoc();
}

mlir::LogicalResult widen_to_results(mlir::ModuleOp module, const PassOptions& options) {
  module.walk([&](Operation* op) {
    llvm::TypeSwitch<Operation*>(op)
        .Case([&](GemmOp gemm) { widen_product(gemm, options.defaults); })
        .Case([&](AttentionOp attention) { widen_attention(attention, options.defaults); })
        .Case([](SparseAttentionOp attention) { widen_sparse_attention(attention); })
        .Case([](SddmmOp sddmm) { widen_operands(sddmm, 1); })
        .Case<SpmmOp, StencilOp, ReduceOp, DotOp, SoftmaxOp, LayerNormOp, RmsNormOp>(
            [](auto known) { widen_operands(known); });
    pass_over_unfit_default(op, options.defaults);
  });
  return mlir::success();
}

}  // namespace kernelc::ir
