// Moves work that is the same in every iteration out of its loop, with the checks of its sizes:
//
//     %r = kcl.loop %n, %x {
//       %w = kcl.elementwise %a, %b
//       ...
//     }
//
// becomes
//
//     %runs = arith.cmpi sgt, %n, %c0 : index
//     %r = kcl.branch %runs {
//       %w = kcl.elementwise %a, %b
//       %s = kcl.loop %n, %x { ... }
//       kcl.next %s
//     } else {
//       kcl.next %x
//     }
//
// Nothing is speculated. A loop of no iterations does none of that work, and so can't fail on a size or an index.
#include <llvm/ADT/SetVector.h>
#include <mlir/Dialect/Arith/IR/Arith.h>
#include <mlir/Dialect/Utils/StaticValueUtils.h>

#include "ir/fusion/merging.hpp"
#include "ir/fusion/move_views.hpp"
#include "ir/interfaces/fused_op.hpp"
#include "ir/ops/core/control/checks.td.hpp"
#include "ir/ops/core/control/loops.hpp"
#include "ir/ops/core/elementwise.td.hpp"
#include "ir/transforms/passes.hpp"

namespace kernelc::ir {
namespace {

using mlir::Operation;
using mlir::Value;

// The ops of the loop's body whose results the op, or any op within it, reads. Null stands for the body's
// arguments.
llvm::SmallVector<Operation*> makers_within(LoopOp loop, Operation* op) {
  llvm::SmallVector<Operation*> makers;
  op->walk([&](Operation* user) {
    for (Value operand : user->getOperands()) {
      if (operand.getParentBlock() == loop.getBody()) makers.push_back(operand.getDefiningOp());
    }
  });
  return makers;
}

class Hoister {
 public:
  explicit Hoister(LoopOp loop) : loop_(loop) {
    for (Operation& op : loop.getBody()->without_terminator()) {
      const auto is_invariant = [&](Operation* maker) { return invariant_.contains(maker); };
      const bool may_move = mlir::isMemoryEffectFree(&op) || mlir::isa<RequireOp>(op);
      if (may_move && llvm::all_of(makers_within(loop, &op), is_invariant)) invariant_.insert(&op);
    }
  }

  void run() {
    const Value first = loop_.getOperand(0);
    const std::optional<int64_t> count = loop_.is_counted() ? mlir::getConstantIntValue(first) : std::nullopt;
    if (count == 0) return;
    llvm::DenseSet<Operation*> moved;
    for (Operation* op : invariant_) {
      if (is_worth_moving(op)) moved.insert(op);
    }
    if (moved.empty()) return;
    for (Operation* op : llvm::reverse(invariant_)) {
      if (mlir::isa<RequireOp>(op)) moved.insert(op);
      if (moved.contains(op)) moved.insert_range(makers_within(loop_, op));
    }
    if (!count) guard();
    for (Operation* op : invariant_) {
      if (moved.contains(op)) op->moveBefore(loop_);
    }
  }

 private:
  // Whether an op that stays in the loop needs the value in memory, and can't compute it as it goes.
  bool is_stored_for_loop(Value value) const {
    return llvm::any_of(value.getUses(), [&](mlir::OpOperand& use) {
      Operation* user = use.getOwner();
      if (mlir::isa<ViewOp>(user)) return is_stored_for_loop(user->getResult(0));
      return is_fused(user) ? !is_loaded(use) : is_launch(user);
    });
  }

  static bool is_launch(Operation* op) {
    return llvm::any_of(op->getResults(), is_tensor) && !mlir::isa<ViewOp, UpdateOp>(op) && !is_control(op) &&
           (is_fused(op) || llvm::any_of(op->getOperands(), is_tensor));
  }

  // Cheap element-wise work stays, since it will be fused into its reader, where it costs less than a load.
  bool is_worth_moving(Operation* op) const {
    if (!mlir::isa<ElementwiseOp>(op)) return is_launch(op) || is_control(op);
    const mlir::OpResult result = op->getResult(0);
    return tensor_type(result).getRank() > 0 && (!is_cheap(result) || is_stored_for_loop(result));
  }

  // Puts the loop in a branch that is taken if it runs at all.
  void guard() {
    const mlir::Location place = loop_.getLoc();
    mlir::OpBuilder builder(loop_);
    Value runs = loop_.getOperand(0);
    if (loop_.is_counted()) {
      const Value zero = mlir::arith::ConstantOp::create(builder, place, builder.getIndexAttr(0));
      runs = mlir::arith::CmpIOp::create(builder, place, mlir::arith::CmpIPredicate::sgt, runs, zero);
    }
    llvm::SmallVector<Value> ends;
    llvm::SmallVector<Value> starts;
    for (const auto [end, start] : llvm::zip(loop_.getResults(), loop_.initial())) {
      if (end.use_empty()) continue;
      ends.push_back(end);
      starts.push_back(start);
    }
    auto branch = BranchOp::create(builder, place, mlir::ValueRange(ends).getTypes(), runs);
    for (auto [end, result] : llvm::zip(ends, branch.getResults())) end.replaceAllUsesWith(result);
    builder.createBlock(&branch.getTaken());
    loop_->moveBefore(NextOp::create(builder, place, ends));
    builder.createBlock(&branch.getOtherwise());
    NextOp::create(builder, place, starts);
  }

  LoopOp loop_;
  llvm::SetVector<Operation*> invariant_;  // in their order
};

mlir::LogicalResult hoist_invariants(mlir::ModuleOp module, const PassOptions& /*options*/) {
  std::vector<LoopOp> inner_first;
  module.walk([&](LoopOp loop) { inner_first.push_back(loop); });
  for (const LoopOp loop : inner_first) Hoister(loop).run();
  return mlir::success();
}

// It needs each size rule as a check of its own, and must come before fusion ties invariant work to the rest.
const Registration<PassInfo> kHoistPass({"kc-hoist", "Move work that no iteration changes out of its loop",
                                         Stage::kTarget, 1010, hoist_invariants});

}  // namespace
}  // namespace kernelc::ir
