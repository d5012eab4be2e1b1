// An op with an f64 result works in f64, so that the result has f64's range and precision:
//
//     %s = kc.reduce %x {kind = "sum"} : (tensor<?xf32>) -> tensor<f64>
//
// becomes
//
//     %wide = arith.extf %x : tensor<?xf32> to tensor<?xf64>
//     %s = kc.reduce %wide {kind = "sum"} : (tensor<?xf64>) -> tensor<f64>
#include "ir/transforms/widen.hpp"

#include <mlir/Dialect/Arith/IR/Arith.h>

#include "ir/transforms/passes.hpp"

namespace kernelc::ir {
namespace {

mlir::LogicalResult widen_to_results(mlir::ModuleOp module, const PassOptions& options) {
  module.walk([&](WidenedOp op) { op.widen(options.defaults); });
  return mlir::success();
}

const Registration<PassInfo> kWidenPass({"kc-widen",
                                         "Extend the operands of each op whose result would show their type",
                                         Stage::kSource, 200, widen_to_results});

}  // namespace

void widen_operands(mlir::Operation* op) {
  if (!tensor_type(op->getResult(0)).getElementType().isF64()) return;
  mlir::OpBuilder builder(op);
  for (mlir::OpOperand& operand : op->getOpOperands()) {
    mlir::RankedTensorType narrow = tensor_type(operand.get());
    if (!narrow.getElementType().isFloat() || narrow.getElementType().isF64()) continue;
    operand.set(
        mlir::arith::ExtFOp::create(builder, op->getLoc(), narrow.clone(builder.getF64Type()), operand.get()));
  }
}

// An arith.extf that the program wrote has its own location, and one that `widen` added has the op's.
bool is_widened(mlir::Operation* op) {
  auto extension = op->getOperand(1).getDefiningOp<mlir::arith::ExtFOp>();
  return extension && extension.getLoc() == op->getLoc();
}

void pass_over_default_fp64(mlir::Operation* op, const Defaults& defaults) {
  op->setAttr("fp64", mlir::StringAttr::get(op->getContext(), "auto"));
  mlir::emitRemark(op->getLoc()) << op->getName().getStringRef()
                                 << ": its f64 result makes it an f64 op, which fp64 = \"" << defaults.fp64
                                 << "\" can't serve, so it takes \"auto\"";
}

}  // namespace kernelc::ir
