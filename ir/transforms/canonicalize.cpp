// Folds ops, merges those that repeat, and drops those that are left unused. No bit of any result changes.
//
//     %t = kc.transpose %x : (tensor<?x?xi32>) -> tensor<?x?xi32>
//     %u = kc.transpose %t : (tensor<?x?xi32>) -> tensor<?x?xi32>
//     %y = arith.muli %u, %ones : tensor<?x?xi32>
//
// becomes %x, with a check that %ones has its shape.
//
// It runs once the passes have settled how products are computed. They decide that by the ops around a product, and
// name delayed scaling's histories by counting products, so folding earlier would change results and stored state.
#include "ir/transforms/canonicalize.hpp"

#include <mlir/Dialect/Func/IR/FuncOps.h>
#include <mlir/Transforms/WalkPatternRewriteDriver.h>

#include "ir/interfaces/op_interfaces.hpp"
#include "ir/ops/core/control/loops.hpp"
#include "ir/transforms/cleanup.hpp"
#include "ir/transforms/passes.hpp"

namespace kernelc::ir {
namespace {

using mlir::Operation;

bool is_ours(mlir::OperationName name) { return mlir::isa_and_present<KCDialect, KCLDialect>(name.getDialect()); }

// Applies the folder of an op of ours that gives back a value.
struct ApplyFolder : mlir::RewritePattern {
  explicit ApplyFolder(mlir::MLIRContext* context) : RewritePattern(MatchAnyOpTypeTag(), 2, context) {}

  mlir::LogicalResult matchAndRewrite(Operation* op, mlir::PatternRewriter& rewriter) const override {
    llvm::SmallVector<mlir::OpFoldResult> folded;
    if (!is_ours(op->getName()) || failed(op->fold(folded)) || folded.size() != 1) return mlir::failure();
    return replace_uses(rewriter, op, mlir::dyn_cast<mlir::Value>(folded.front()));
  }
};

mlir::FrozenRewritePatternSet all_patterns(mlir::MLIRContext* context) {
  mlir::RewritePatternSet patterns(context);
  patterns.add<ApplyFolder>(context);
  for (const mlir::RegisteredOperationName name : context->getRegisteredOperations()) {
    if (is_ours(name)) name.getCanonicalizationPatterns(patterns, context);
  }
  for (const PatternLoader load : Registration<PatternLoader>::all()) load(patterns);
  return patterns;
}

// A call that the program's sizes don't fit must fail, whether or not the op that says so is folded away.
void drop_folded_ops(mlir::Block& block) {
  for (Operation& op : llvm::make_early_inc_range(llvm::reverse(block))) {
    if (mlir::isOpTriviallyDead(&op)) {
      if (mlir::isa<FusibleOp>(op) && mlir::isa<SizedOp>(op)) require_size_rules(&op);
      op.erase();
    } else if (is_control(&op)) {
      for (mlir::Region& region : op.getRegions()) drop_folded_ops(region.front());
    }
  }
}

mlir::LogicalResult canonicalize(mlir::ModuleOp module, const PassOptions& /*options*/) {
  const mlir::FrozenRewritePatternSet patterns = all_patterns(module.getContext());
  for (auto function : module.getOps<mlir::func::FuncOp>()) {
    // An op's operands are folded before it is, so one walk is enough, and the time is linear.
    mlir::walkAndApplyPatterns(function, patterns);
    drop_folded_ops(function.front());
    merge_repeated_ops(function.front());
  }
  return mlir::success();
}

const Registration<PassInfo> kCanonicalizePass({"kc-canonicalize",
                                                "Fold ops, merge those that repeat, and drop those that are unused",
                                                Stage::kTarget, 990, canonicalize});

}  // namespace
}  // namespace kernelc::ir
