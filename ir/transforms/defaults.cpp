// Gives each op the defaults for the attributes that it doesn't name. With --accuracy exact,
//
//     %s = kc.dot %x, %y : (tensor<?xf64>, tensor<?xf64>) -> tensor<f64>
//
// becomes
//
//     %s = kc.dot %x, %y {accuracy = "exact"} : (tensor<?xf64>, tensor<?xf64>) -> tensor<f64>
#include "ir/transforms/defaults.hpp"

#include "ir/dialect/verifiers.hpp"
#include "ir/transforms/passes.hpp"

namespace kernelc::ir {
namespace {

mlir::LogicalResult apply_defaults(mlir::ModuleOp module, const PassOptions& options) {
  const auto visit = [&](DefaultedOp op) { return mlir::WalkResult(op.apply_defaults(options.defaults)); };
  return mlir::failure(module.walk(visit).wasInterrupted());
}

const Registration<PassInfo> kDefaultsPass(
    {"kc-defaults", "Give each op the default fp64, accuracy and scaling where it names none", Stage::kSource, 300,
     apply_defaults});

}  // namespace

Scaling scaling_or_default(mlir::Operation* op, const Defaults& defaults) {
  const mlir::Attribute written = op->getAttr("scaling");
  return written ? enum_of<Scaling>(written) : enum_named<Scaling>(defaults.scaling).value();
}

mlir::LogicalResult apply_fp64_defaults(mlir::Operation* op, mlir::Value operand, const Defaults& defaults) {
  const auto fill = [&](llvm::StringRef name, const std::string& spelt) {
    if (op->getAttr(name) || !llvm::is_contained(op->getName().getAttributeNames(), name)) return false;
    op->setAttr(name, mlir::StringAttr::get(op->getContext(), spelt));
    return true;
  };
  if (!tensor_type(operand).getElementType().isF64()) return mlir::success();
  const bool default_fp64 = fill("fp64", defaults.fp64);
  return verify_native(op, default_fp64, !op->getAttr("bits") && fill("accuracy", defaults.accuracy));
}

}  // namespace kernelc::ir
