// Gives a stencil an epilogue, and lists the methods worth compiling with their costs:
//
//     %v = kc.stencil %u {offsets = [[-1], [1]], weights = [0.5, 0.5], fp64 = "native"}
//
// becomes
//
//     %v = kcl.fused_stencil %u {offsets = ..., weights = ..., epilogue = "...", methods = [["native", "0"]]}
#include "ir/dialect/signature.hpp"
#include "ir/ops/stencil/cost.hpp"
#include "ir/ops/stencil/stencil.td.hpp"
#include "ir/transforms/fp64_methods.hpp"
#include "ir/transforms/passes.hpp"

namespace kernelc::ir {
namespace {

using plan::constant;
using plan::Expression;

mlir::LogicalResult rewrite_stencil(StencilOp op, const PassOptions& options) {
  const Expression taps = constant(static_cast<double>(mlir::cast<mlir::ArrayAttr>(op.getWeights()).size()));
  const Expression points = count_of_elements(op, 0, 0);
  const mlir::ArrayAttr methods = methods_attribute(op, kStencilModel, op.getFp64(), {points, taps * points},
                                                    {constant(1), taps}, options.target);
  if (!methods) return mlir::failure();
  mlir::OpBuilder builder(op);
  op->replaceAllUsesWith(FusedStencilOp::create(
      builder, op.getLoc(), op->getResultTypes(), op->getOperands(), storing_epilogue(op, element_of(op.getU())),
      op.getOffsetsAttr(), op.getWeightsAttr(), enum_attribute(op.getContext(), op.getBoundary()), methods));
  op.erase();
  return mlir::success();
}

mlir::LogicalResult rewrite_stencils(mlir::ModuleOp module, const PassOptions& options) {
  const auto visit = [&](StencilOp op) { return mlir::WalkResult(rewrite_stencil(op, options)); };
  return mlir::failure(module.walk(visit).wasInterrupted());
}

const Registration<PassInfo> kStencilsPass({"kc-stencils", "Give stencils an epilogue and a list of methods",
                                            Stage::kTarget, 600, rewrite_stencils});

}  // namespace
}  // namespace kernelc::ir
