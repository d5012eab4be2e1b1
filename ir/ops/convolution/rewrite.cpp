// Gives each convolution and pooling an epilogue, and a convolution's filters the form that its kernels read:
//
//     %y = kc.conv %x, %w {strides = [2], transposed = true}
//
// becomes
//
//     %reversed = kc.flip (kc.transpose %w)
//     %y = kcl.fused_conv %x, %reversed {strides = [2], transposed = true, epilogue = "in f32 0; store f32 0 %0"}
#include "ir/cost/methods.hpp"
#include "ir/dialect/cpu_fallback.hpp"
#include "ir/dialect/signature.hpp"
#include "ir/fusion/fused_expr.hpp"
#include "ir/lowering/layout_rule.hpp"
#include "ir/ops/convolution/convolution.td.hpp"
#include "ir/ops/convolution/window.hpp"
#include "ir/transforms/passes.hpp"

namespace kernelc::ir {
namespace {

using mlir::Value;

// Matrix units load the filters from memory as they lie, while vector units pack them anyway.
bool has_matrix_units(const plan::Target& target) {
  const plan::Target::Unit* unit = unit_named(target, "f16");
  return unit != nullptr && unit->rate != "scalar";
}

template <class Fused>
Fused replace_by(mlir::Operation* op, mlir::ValueRange operands) {
  require_size_rules(op);
  mlir::OpBuilder builder(op);
  const kc_element sums = element_of(operands[0]) == KC_ELEMENT_F64 ? KC_ELEMENT_F64 : KC_ELEMENT_F32;
  mlir::NamedAttrList attributes(op->getAttrDictionary());
  attributes.erase("scaling");
  attributes.set("epilogue", builder.getStringAttr(storing(sums, element_of(op->getResult(0))).text()));
  auto fused = Fused::create(builder, op->getLoc(), op->getResultTypes(), operands, attributes.getAttrs());
  op->replaceAllUsesWith(fused);
  op->erase();
  return fused;
}

void rewrite_conv(ConvOp op, const plan::Target& target) {
  mlir::OpBuilder builder(op);
  const Value w =
      op.getTransposed() ? reversed_filters(builder, op.getLoc(), op.getW(), op.getGroups()) : op.getW();
  // Kernels give a few channels a layout of their own. Reversed filters are a copy anyway.
  const bool has_many = LayoutRule::is_worth_a_copy(whole(tensor_type(w).getDimSize(1))) || op.getGroups() > 1;
  const bool lays_out = op.getTransposed() || (has_matrix_units(target) && has_many);
  auto fused = replace_by<FusedConvOp>(op, {op.getX(), w});
  if (lays_out) fused.setLaysOutFiltersAttr(builder.getBoolAttr(true));
}

mlir::LogicalResult rewrite_convolutions(mlir::ModuleOp module, const PassOptions& options) {
  module.walk([&](mlir::Operation* op) {
    if (auto conv = mlir::dyn_cast<ConvOp>(op)) {
      rewrite_conv(conv, target_of(op, options.target));
    } else if (mlir::isa<PoolOp>(op)) {
      replace_by<FusedPoolOp>(op, op->getOperands());
    }
  });
  return mlir::success();
}

const Registration<PassInfo> kConvolutionsPass({"kc-convolutions", "Give convolutions and pooling an epilogue",
                                                Stage::kTarget, 650, rewrite_convolutions});

}  // namespace
}  // namespace kernelc::ir
