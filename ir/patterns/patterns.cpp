// Applies every registered pattern, and then drops the pieces that they have replaced. Those keep their size rules,
// and what asks only for their shape gets the sizes instead:
//
//     %squares = arith.mulf %x, %x : tensor<?x64xf32>
//     %n = tensor.dim %squares, %c0 : tensor<?x64xf32>
//     ...
//     %y = arith.mulf %x, %factors : tensor<?x64xf32>
//
// becomes
//
//     %n = tensor.dim %x, %c0 : tensor<?x64xf32>
//     %y = kc.rms_norm %x, %ones
#include <mlir/Dialect/Tensor/IR/Tensor.h>

#include "ir/ops/core/views/broadcast.td.hpp"
#include "ir/patterns/matcher.hpp"
#include "ir/transforms/cleanup.hpp"
#include "ir/transforms/passes.hpp"

namespace kernelc::ir {
namespace {

using mlir::Operation;

void keep_size_rules(Sizes& sizes, Operation* op) {
  if (!mlir::isa<SizedOp>(op)) return;
  const SizeRules rules(op, sizes);
  for (const SizeRule& rule : rules.all()) {
    const plan::Require step{rule.left.value, rule.right.value, rule.fault_with_sizes(), {}, rule.relation};
    if (is_constant(step.left) && is_constant(step.right) && !fault_in_constants(step)) continue;
    const mlir::Value left = sizes.value_of(step.left);
    require_for(op, left, step.relation, sizes.value_of(step.right), step.message);
  }
}

void give_sizes_to(Sizes& sizes, Operation* reader) {
  if (auto broadcast = mlir::dyn_cast<BroadcastOp>(reader)) {
    keep_size_rules(sizes, broadcast);
    broadcast.getShapeMutable().assign(sizes.values_for(broadcast.getType(), sizes.of(broadcast)));
  } else {
    reader->getResult(0).replaceAllUsesWith(sizes.value_of(sizes.of_integer(reader->getResult(0))));
  }
}

// Afterwards, an op whose elements nothing reads has no use at all, unless only it can tell a size.
void release_pieces(Sizes& sizes, llvm::ArrayRef<Operation*> ops) {
  llvm::DenseSet<Operation*> unread;
  const auto reads = [&](mlir::OpOperand& use) {
    return !reads_only_shape(use) && !unread.contains(use.getOwner());
  };
  for (Operation* op : llvm::reverse(ops)) {
    const bool is_plain = op->getNumResults() > 0 && op->getNumRegions() == 0 &&
                          llvm::all_of(op->getResults(), is_tensor) &&
                          llvm::all_of(op->getOperands(), [](mlir::Value operand) {
                            return is_tensor(operand) || operand.getType().isIntOrIndexOrFloat();
                          });
    if (is_plain && llvm::none_of(op->getUses(), reads)) unread.insert(op);
  }
  for (Operation* op : ops) {
    if (!unread.contains(op)) continue;
    keep_size_rules(sizes, op);
    for (Operation* user : llvm::to_vector(op->getUsers())) {
      if (!unread.contains(user)) give_sizes_to(sizes, user);
    }
  }
}

std::vector<Operation*> ops_in(mlir::func::FuncOp function) {
  std::vector<Operation*> ops;
  function.getBody().walk([&](Operation* op) { ops.push_back(op); });
  return ops;
}

// Whether it has written any op.
bool apply_rules(mlir::func::FuncOp function, const PassOptions& options, llvm::ArrayRef<PatternRule> rules) {
  Matcher matcher(function, options);
  for (Operation* op : ops_in(function)) {
    for (const PatternRule& rule : rules) {
      if (op->use_empty() || cpu_fallback_of(op) != nullptr) break;
      matcher.start_at(op);
      rule.apply(matcher, op);
    }
  }
  if (matcher.has_written()) release_pieces(matcher.sizes, ops_in(function));
  return matcher.has_written();
}

mlir::LogicalResult find_patterns(mlir::ModuleOp module, const PassOptions& options) {
  rewrite_patterns(module, options, llvm::to_vector(Registration<PatternRule>::all()));
  return mlir::success();
}

// It belongs to the target, since a plugin may have the pieces and lack the op. --check thus reads the pieces.
const Registration<PassInfo> kPatternsPass({"kc-patterns", "Replace the pieces of an op by that op", Stage::kTarget,
                                            15, find_patterns});

}  // namespace

void rewrite_patterns(mlir::ModuleOp module, const PassOptions& options, llvm::ArrayRef<PatternRule> rules) {
  if (options.defaults.fusion == "off") return;
  for (auto function : module.getOps<mlir::func::FuncOp>()) {
    if (apply_rules(function, options, rules)) drop_unused_ops(function.front());
  }
}

}  // namespace kernelc::ir
