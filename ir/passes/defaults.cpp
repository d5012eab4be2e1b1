// Gives each op the defaults for the attributes that it doesn't name.
#include "ir/passes/passes.hpp"
#include "ir/sparse_ops.hpp"

namespace kernelc::ir {
namespace {

mlir::LogicalResult apply(GemmOp op, const Defaults& defaults) {
  mlir::Builder builder(op);
  if (!op.getScaling()) op.setScalingAttr(builder.getStringAttr(defaults.scaling));
  if (!op.is_fp64()) return mlir::success();

  const bool named_fp64 = op.getFp64().has_value();
  const bool named_contract = op.getAccuracy() || op.getBits();
  if (!named_fp64) op.setFp64Attr(builder.getStringAttr(defaults.fp64));
  if (!named_contract) op.setAccuracyAttr(builder.getStringAttr(defaults.accuracy));
  return op.verify_native(/*default_fp64=*/!named_fp64, /*default_contract=*/!named_contract);
}

}  // namespace

mlir::LogicalResult apply_defaults(mlir::ModuleOp module, const PassOptions& options) {
  module.walk([&](SpmmOp op) {
    if (op.is_fp64() && !op.getFp64()) op.setFp64Attr(mlir::Builder(op).getStringAttr(options.defaults.fp64));
    if (op.is_fp64() && !op.getAccuracy())
      op.setAccuracyAttr(mlir::Builder(op).getStringAttr(options.defaults.accuracy));
  });
  return for_each_gemm(module, [&](GemmOp op) { return apply(op, options.defaults); });
}

}  // namespace kernelc::ir
