// Gives each op the defaults for the attributes that it doesn't name. With --accuracy exact,
//
//     %s = kc.dot %x, %y : (tensor<?xf64>, tensor<?xf64>) -> tensor<f64>
//
// becomes
//
//     %s = kc.dot %x, %y {accuracy = "exact"} : (tensor<?xf64>, tensor<?xf64>) -> tensor<f64>
#include "ir/transforms/defaults.hpp"

#include "ir/dialect/complex.hpp"
#include "ir/dialect/verifiers.hpp"
#include "ir/transforms/passes.hpp"

namespace kernelc::ir {
namespace {

mlir::LogicalResult apply_defaults(mlir::ModuleOp module, const PassOptions& options) {
  const auto visit = [&](DefaultedOp op) { return mlir::WalkResult(op.apply_defaults(options.defaults)); };
  return mlir::failure(module.walk(visit).wasInterrupted());
}

const Registration<PassInfo> kDefaultsPass(
    {"kc-defaults", "Give each op the default fp64, contract and scaling where it names none", Stage::kSource, 300,
     apply_defaults});

}  // namespace

Scaling scaling_or_default(mlir::Operation* op, const Defaults& defaults) {
  const mlir::Attribute written = op->getAttr("scaling");
  if (written) return enum_of<Scaling>(written);
  // A default of FP4 is for weights, and the ops that have any ask for it by themselves.
  const Scaling scaling = enum_named<Scaling>(defaults.scaling).value();
  return is_fp4(scaling) ? Scaling::kNone : scaling;
}

mlir::LogicalResult apply_fp64_defaults(mlir::Operation* op, mlir::Value operand, const Defaults& defaults) {
  mlir::Builder builder(op);
  const auto declares = [&](llvm::StringRef name) {
    return llvm::is_contained(op->getName().getAttributeNames(), name);
  };
  const auto fill = [&](llvm::StringRef name, mlir::Attribute value) {
    if (op->getAttr(name) || !declares(name)) return false;
    op->setAttr(name, value);
    return true;
  };
  if (!part_type(tensor_type(operand).getElementType()).isF64()) return mlir::success();
  const bool default_fp64 = fill("fp64", builder.getStringAttr(defaults.fp64));
  const bool default_contract = !op->getAttr("bits") && !op->getAttr("accuracy");
  if (default_contract &&
      (defaults.bits.empty() || !fill("bits", builder.getI64IntegerAttr(std::stoi(defaults.bits)))))
    fill("accuracy", builder.getStringAttr(defaults.accuracy));
  // The ops that declare `bits` are those made of products, and only they have a normwise contract of their own.
  if (!declares("bits") && op->getAttr("accuracy") == builder.getStringAttr("normwise"))
    op->setAttr("accuracy", builder.getStringAttr("standard"));
  return verify_native(op, default_fp64, default_contract);
}

}  // namespace kernelc::ir
