// Merges a quantiser into the scatter that it reads. Like kc-fuse, it changes no bit.
//
//     %rows = kcl.scatter_rows %x, %slots
//     %data, %scales = kcl.quantizer %rows {scaling = "block"}
//
// becomes
//
//     %data, %scales = kcl.scatter_rows %x, %slots {scaled_output = "block"}
#include "ir/fusion/merging.hpp"
#include "ir/ops/experts/dispatch.td.hpp"
#include "ir/ops/quantize/quantizer.td.hpp"
#include "ir/transforms/cleanup.hpp"
#include "ir/transforms/passes.hpp"

namespace kernelc::ir {
namespace {

// A token is then read and quantised once, however many experts it goes to.
void join_dispatch(QuantizerOp op) {
  auto scatter = op->getNumOperands() == 1 ? op->getOperand(0).getDefiningOp<ScatterRowsOp>() : nullptr;
  if (!scatter || scatter.getScaledOutput() || op->getNumResults() != 2 || op.getBlock().front() != 1 ||
      scatter->getBlock() != op->getBlock() || !run_on_one_plugin(scatter, op) || would_pass_update(scatter, op)) {
    return;
  }
  // The prologue must only load a narrow float, or widen it too.
  const FusedExpr prologue = FusedParts(op).exprs.at(kPrologue);
  const std::vector<FusedExpr::Instruction>& instructions = prologue.instructions();
  const bool widens =
      instructions.size() == 2 && instructions[1].opcode == "cast" && instructions[1].type == KC_ELEMENT_F32;
  const std::array narrow{KC_ELEMENT_F32, KC_ELEMENT_F16, KC_ELEMENT_BF16};
  if ((instructions.size() != 1 && !widens) || !llvm::is_contained(narrow, instructions[0].type)) return;
  mlir::OpBuilder builder(op);
  op->replaceAllUsesWith(ScatterRowsOp::create(builder, scatter.getLoc(), op->getResultTypes(), scatter.getX(),
                                               scatter.getSlots(), op.getScalingAttr(), op.getRoundingAttr()));
  erase_if_unused(op);
}

mlir::LogicalResult fuse_dispatch(mlir::ModuleOp module, const PassOptions& options) {
  if (options.defaults.fusion != "off") module.walk(join_dispatch);
  return mlir::success();
}

const Registration<PassInfo> kFuseDispatchPass({"kc-fuse-dispatch",
                                                "Merge a quantiser into the dispatch that it reads", Stage::kTarget,
                                                1150, fuse_dispatch});

}  // namespace

}  // namespace kernelc::ir
