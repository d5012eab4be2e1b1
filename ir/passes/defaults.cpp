// Gives each op the defaults for the attributes that it doesn't name.
#include <llvm/ADT/TypeSwitch.h>

#include "ir/passes/passes.hpp"
#include "ir/scaled_ops.hpp"
#include "ir/sparse_ops.hpp"

namespace kernelc::ir {
namespace {

mlir::LogicalResult apply(GemmOp op, const Defaults& defaults) {
  mlir::Builder builder(op);
  if (!op.getScaling()) op.setScalingAttr(builder.getStringAttr(op.is_fp64() ? "none" : defaults.scaling));
  if (!op.is_fp64()) return mlir::success();

  const bool named_fp64 = op.getFp64().has_value();
  const bool named_contract = op.getAccuracy() || op.getBits();
  if (!named_fp64) op.setFp64Attr(builder.getStringAttr(defaults.fp64));
  if (!named_contract) op.setAccuracyAttr(builder.getStringAttr(defaults.accuracy));
  return op.verify_native(/*default_fp64=*/!named_fp64, /*default_contract=*/!named_contract);
}

mlir::LogicalResult apply(AttentionOp op, const Defaults& defaults) {
  if (!op.getScaling()) op.setScalingAttr(mlir::StringAttr::get(op.getContext(), defaults.scaling));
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

mlir::LogicalResult apply(SpmmOp op, const Defaults& defaults) {
  mlir::Builder builder(op);
  if (op.is_fp64() && !op.getFp64()) op.setFp64Attr(builder.getStringAttr(defaults.fp64));
  if (op.is_fp64() && !op.getAccuracy()) op.setAccuracyAttr(builder.getStringAttr(defaults.accuracy));
  return mlir::success();
}

}  // namespace

mlir::LogicalResult apply_defaults(mlir::ModuleOp module, const PassOptions& options) {
  const auto visit = [&](mlir::Operation* op) -> mlir::WalkResult {
    return llvm::TypeSwitch<mlir::Operation*, mlir::LogicalResult>(op)
        .Case<GemmOp, AttentionOp, QuantizeOp, SpmmOp>([&](auto known) { return apply(known, options.defaults); })
        .Default(mlir::success());
  };
  return mlir::failure(module.walk(visit).wasInterrupted());
}

}  // namespace kernelc::ir
