// Rewrites kc.dispatch and kc.combine into the ops that plugins run:
//
//     %rows, %offsets, %slots = kc.dispatch %x, %picks {num_experts = 32}
//
// becomes
//
//     %offsets, %slots = kcl.sort_picks %picks {num_experts = 32}
//     %rows = kcl.scatter_rows %x, %slots
#include <llvm/ADT/TypeSwitch.h>
#include <mlir/Dialect/Arith/IR/Arith.h>
#include <mlir/Dialect/Func/IR/FuncOps.h>
#include <mlir/Dialect/Tensor/IR/Tensor.h>

#include "ir/dialect/signature.hpp"
#include "ir/fusion/fused_expr.hpp"
#include "ir/ops/experts/combine.td.hpp"
#include "ir/ops/experts/dispatch.td.hpp"
#include "ir/ops/experts/grouped_gemm.td.hpp"
#include "ir/ops/experts/route.td.hpp"
#include "ir/transforms/cleanup.hpp"
#include "ir/transforms/indices.hpp"
#include "ir/transforms/passes.hpp"
#include "numerics/experts/routing.hpp"

namespace kernelc::ir {
namespace {

using mlir::Operation;
using mlir::Value;

class ExpertRewriter {
 public:
  explicit ExpertRewriter(mlir::func::FuncOp function) : builder_(function.getContext()) {}

  // Ops that it replaces are left unused.
  void rewrite(Operation* op) {
    builder_.setInsertionPoint(op);
    llvm::TypeSwitch<Operation*>(op)
        .Case([](RouteOp route) { require_size_rules(route); })
        .Case<DispatchOp, GroupedGemmOp, CombineOp>([&](auto known) { rewrite_op(known); });
  }

 private:
  void rewrite_op(DispatchOp op) {
    require_size_rules(op);
    const Value picks = as_i32(builder_, op.getLoc(), op.getExperts());
    // A router never picks -1.
    const bool skips = !picks.getDefiningOp<RouteOp>();
    auto sort = SortPicksOp::create(builder_, op.getLoc(), op.getOffsets().getType(), op.getSlots().getType(),
                                    picks, op.getNumExpertsAttr(), skips ? builder_.getUnitAttr() : nullptr);
    auto scatter = ScatterRowsOp::create(builder_, op.getLoc(), mlir::TypeRange{op.getRows().getType()},
                                         mlir::ValueRange{op.getX(), sort.getSlots()});
    const Value slots = skips ? without_skipped(sort.getSlots(), picks, op.getLoc()) : sort.getSlots();
    op->replaceAllUsesWith(mlir::ValueRange{scatter.getResult(0), sort.getOffsets(), slots});
  }

  // A skipped pick has a row past the last offset, so that every row is written. Its slot must not lead there,
  // since later ops may put anything in that row.
  Value without_skipped(Value slots, Value picks, mlir::Location place) {
    namespace arith = mlir::arith;
    const Value skipped = filled_like(builder_, place, slots, numerics::kSkippedPick);
    const Value alike = mlir::tensor::CastOp::create(builder_, place, slots.getType(), picks);
    const Value is_skipped = arith::CmpIOp::create(builder_, place, arith::CmpIPredicate::eq, alike, skipped);
    return arith::SelectOp::create(builder_, place, is_skipped, skipped, slots);
  }

  void rewrite_op(CombineOp op) {
    require_size_rules(op);
    const Value slots = as_i32(builder_, op.getLoc(), op.getSlots());
    op->replaceAllUsesWith(FusedCombineOp::create(builder_, op.getLoc(), op->getResultTypes(),
                                                  mlir::ValueRange{op.getRows(), slots, op.getWeights()},
                                                  storing(KC_ELEMENT_F32, element_of(op)).text()));
  }

  void rewrite_op(GroupedGemmOp op) {
    op.getOffsetsMutable().assign(as_i32(builder_, op.getLoc(), op.getOffsets()));
  }

  mlir::OpBuilder builder_;
};

mlir::LogicalResult rewrite_experts(mlir::ModuleOp module, const PassOptions& /*options*/) {
  for (auto function : module.getOps<mlir::func::FuncOp>()) {
    std::vector<Operation*> ops;
    function.walk([&](Operation* op) {
      if (mlir::isa<RouteOp, DispatchOp, GroupedGemmOp, CombineOp>(op)) ops.push_back(op);
    });
    ExpertRewriter rewriter(function);
    for (Operation* op : ops) rewriter.rewrite(op);
    drop_unused_ops(function.front());
  }
  return mlir::success();
}

const Registration<PassInfo> kExpertsPass({"kc-experts", "Split each dispatch into a sort and a scatter",
                                           Stage::kTarget, 800, rewrite_experts});

}  // namespace
}  // namespace kernelc::ir
