// Rewrites each op that has a `to_fused` into ops with fused expressions, and gives those and each view their sizes
// as operands. Its size rules become checks, which stay where they are however the other ops are fused:
//
//     %z = arith.addf %x, %y : tensor<?xf32>
//
// becomes
//
//     %n = tensor.dim %x, %c0 : tensor<?xf32>
//     %m = tensor.dim %y, %c0 : tensor<?xf32>
//     kcl.require %n "is" %m else "arith.addf: along axis 0, its operands have the sizes {left} and {right}"
//     %z = kcl.elementwise %n, %x, %y {formula = "..."}
#include "ir/fusion/fused_rewriter.hpp"

#include <mlir/Dialect/Arith/IR/Arith.h>

#include "ir/dialect/signature.hpp"
#include "ir/fusion/element_ops.hpp"
#include "ir/ops/core/control/loops.hpp"
#include "ir/ops/core/elementwise.td.hpp"
#include "ir/transforms/cleanup.hpp"
#include "ir/transforms/passes.hpp"

namespace kernelc::ir {
namespace {

using mlir::Operation;
using mlir::Value;

mlir::LogicalResult to_fused_exprs(mlir::ModuleOp module, const PassOptions& options) {
  for (auto function : module.getOps<mlir::func::FuncOp>()) {
    std::vector<Operation*> ops;
    function.getBody().walk([&](Operation* op) { ops.push_back(op); });
    FusedRewriter rewriter(function);
    rewriter.has_indexed_loads = options.target.opset >= 1;
    if (!llvm::all_of(ops, [&](Operation* op) { return succeeded(rewriter.rewrite(op)); })) return mlir::failure();
    drop_unused_ops(function.front());
    merge_repeated_ops(function.front());
  }
  return mlir::success();
}

// Passes that match the ops of programs, or write them, go before this one.
const Registration<PassInfo> kFusedExprsPass(
    {"kc-fused-exprs", "Rewrite element-wise ops, norms and reductions into fused expressions", Stage::kTarget,
     1000, to_fused_exprs});

}  // namespace

int FusedOperands::load(FusedExpr& expr, Value value) {
  if (const std::optional<int> constant = add_constant(expr, value)) return *constant;
  if (!llvm::is_contained(loaded, value)) loaded.push_back(value);
  return expr.load(element_of(value), static_cast<int>(llvm::find(loaded, value) - loaded.begin()));
}

llvm::SmallVector<Value> FusedOperands::all() const {
  return llvm::to_vector(llvm::concat<const Value>(own, indexed, loaded));
}

mlir::RankedTensorType rank_0_type(Value number) {
  const mlir::Type type = number.getType();
  return mlir::RankedTensorType::get({}, type.isIndex() ? mlir::IntegerType::get(type.getContext(), 64) : type);
}

mlir::LogicalResult FusedRewriter::rewrite(Operation* op) {
  op_ = op;
  builder.setInsertionPoint(op);
  auto fusible = mlir::dyn_cast<FusibleOp>(op);
  if (fusible && mlir::isa<SizedOp>(op)) {
    const SizeRules rules(op, sizes);
    for (const SizeRule& rule : rules.all()) require(rule);
    const Shape* shape = rules.shape_of(op->getResult(0));
    result_shape_ = shape != nullptr ? *shape : Shape{};
  }
  if (fusible && !failed_) fusible.to_fused(*this);
  for (const Value result : op->getResults()) {
    if (is_tensor(result) && !result.use_empty()) sizes.of(result);
  }
  return mlir::failure(failed_);
}

void FusedRewriter::replace(Value replacement) {
  replacement.getDefiningOp()->setLoc(op_->getLoc());
  op_->getResult(0).replaceAllUsesWith(replacement);
  sizes.of(replacement);
}

void FusedRewriter::fail(std::string_view message) {
  error_at(op_) << llvm::Twine(message);
  failed_ = true;
}

Value FusedRewriter::as_tensor(Value number) {
  if (const Value known = tensors_.lookup(number)) return known;
  if (auto constant = number.getDefiningOp<mlir::arith::ConstantOp>(); constant && !number.getType().isIndex()) {
    return mlir::arith::ConstantOp::create(
        builder, op_->getLoc(),
        mlir::DenseElementsAttr::get(rank_0_type(number), mlir::Attribute(constant.getValue())));
  }
  FusedExpr expr;
  FusedOperands operands;
  expr.store(0, operands.load(expr, number));
  return ElementwiseOp::create(builder, op_->getLoc(), mlir::TypeRange{rank_0_type(number)}, operands.all(),
                               expr.text())
      .getResult(0);
}

// What has been required before this point of the block.
EqualSizes& FusedRewriter::equal_in(mlir::Block* block) {
  Operation* parent = block->getParentOp();
  if (mlir::isa<mlir::func::FuncOp>(parent) || equal_.contains(block)) return equal_[block];
  EqualSizes& outer = equal_in(parent->getBlock());
  return is_control(parent) ? equal_[block] = outer : outer;
}

void FusedRewriter::require(const SizeRule& rule) {
  const plan::Expression& left = rule.left.value;
  const plan::Expression& right = rule.right.value;
  if (is_constant(left) && is_constant(right)) {
    if (const auto broken = fault_in_constants({left, right, rule.fault_with_sizes(), {}, rule.relation}))
      fail(*broken);
  } else if (rule.relation != Relation::kEqual || equal_in(op_->getBlock()).join(left, right)) {
    const Value one = sizes.value_of(left);
    require_for(op_, one, rule.relation, sizes.value_of(right), rule.fault_with_sizes());
  }
}

}  // namespace kernelc::ir
