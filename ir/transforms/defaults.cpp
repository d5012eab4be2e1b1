// Gives each op the defaults for the attributes that it doesn't name.
#include <llvm/ADT/TypeSwitch.h>

#include "ir/ops/experts/expert_ops.hpp"
#include "ir/ops/quantize/scaled_ops.hpp"
#include "ir/ops/sparse/sparse_ops.hpp"
#include "ir/ops/stencil/solver_ops.hpp"
#include "ir/transforms/passes.hpp"

namespace kernelc::ir {
namespace {

// For whichever of fp64 and accuracy the op has.
mlir::LogicalResult apply_to_f64(mlir::Operation* op, const Defaults& defaults) {
  const auto fill = [&](llvm::StringRef name, const std::string& word) {
    if (op->getAttr(name) || !llvm::is_contained(op->getName().getAttributeNames(), name)) return false;
    op->setAttr(name, mlir::StringAttr::get(op->getContext(), word));
    return true;
  };
  if (!tensor_type(op->getOperand(mlir::isa<SpmmOp>(op) ? 1 : 0)).getElementType().isF64()) return mlir::success();
  const bool default_fp64 = fill("fp64", defaults.fp64);
  return verify_native(op, default_fp64, !op->getAttr("bits") && fill("accuracy", defaults.accuracy));
}

mlir::LogicalResult apply(GemmOp op, const Defaults& defaults) {
  if (!op.getScaling())
    op.setScalingAttr(mlir::StringAttr::get(op.getContext(), op.is_fp64() ? "none" : defaults.scaling));
  return apply_to_f64(op, defaults);
}

mlir::LogicalResult apply_scaling_default(mlir::Operation* op, const Defaults& defaults) {
  if (!op->getAttr("scaling")) op->setAttr("scaling", mlir::StringAttr::get(op->getContext(), defaults.scaling));
  return mlir::success();
}

// Only one recipe has scales that are not f32.
mlir::LogicalResult apply(QuantizeOp op, const Defaults& defaults) {
  if (op.getScaling()) return mlir::success();
  const std::string recipe = op.getScales().getType().getElementType().isF32() ? defaults.scaling : "mxfp8";
  if (!is_one_of(recipe, kRecipeWords)) return error_at(op) << "it needs a scaling: " << listed(kRecipeWords);
  op.setScalingAttr(mlir::StringAttr::get(op.getContext(), recipe));
  return op.verify();
}

}  // namespace

mlir::LogicalResult apply_defaults(mlir::ModuleOp module, const PassOptions& options) {
  const auto visit = [&](mlir::Operation* op) -> mlir::WalkResult {
    return llvm::TypeSwitch<mlir::Operation*, mlir::LogicalResult>(op)
        .Case<AttentionOp, GroupedGemmOp>(
            [&](auto known) { return apply_scaling_default(known, options.defaults); })
        .Case<GemmOp, QuantizeOp>([&](auto known) { return apply(known, options.defaults); })
        .Case<SpmmOp, StencilOp, ReduceOp, DotOp>([&](auto known) { return apply_to_f64(known, options.defaults); })
        .Default(mlir::success());
  };
  return mlir::failure(module.walk(visit).wasInterrupted());
}

}  // namespace kernelc::ir
