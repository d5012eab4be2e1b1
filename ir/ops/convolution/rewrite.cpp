// Gives each convolution and pooling an epilogue, and a convolution's filters the form that its kernels read:
//
//     %y = kc.conv %x, %w {strides = [2], transposed = true}
//
// becomes
//
//     %reversed = kc.flip (kc.transpose %w)
//     %y = kcl.fused_conv %x, %reversed {strides = [2], transposed = true, epilogue = "in f32 0; store f32 0 %0"}
#include <mlir/Dialect/Utils/IndexingUtils.h>

#include "ir/cost/methods.hpp"
#include "ir/dialect/cpu_fallback.hpp"
#include "ir/dialect/signature.hpp"
#include "ir/fusion/fused_expr.hpp"
#include "ir/lowering/layout_rule.hpp"
#include "ir/ops/convolution/convolution.td.hpp"
#include "ir/ops/convolution/window.hpp"
#include "ir/ops/core/views/reshape.td.hpp"
#include "ir/transforms/passes.hpp"

namespace kernelc::ir {
namespace {

using mlir::Value;

// Matrix units load the filters from memory as they lie, while vector units pack them anyway.
bool has_matrix_units(const plan::Target& target) {
  const plan::Target::Unit* unit = unit_named(target, "f16");
  return unit != nullptr && unit->rate != "scalar";
}

// w, dense in memory with its axes in this order. A reshape copies only in those calls whose strides need it, and
// where w is an intermediate it settles w's layout.
Value laid_out(mlir::OpBuilder& builder, mlir::Location place, Value w, llvm::ArrayRef<int64_t> order) {
  const Value ordered = permuted(builder, place, w, order);
  mlir::RankedTensorType type = tensor_type(ordered);
  const Value flat =
      ReshapeToOp::create(builder, place, type.clone({type.getNumElements()}), ordered, mlir::ValueRange());
  return permuted(builder, place, ReshapeToOp::create(builder, place, type, flat, mlir::ValueRange()),
                  mlir::invertPermutationVector(order));
}

Value filters_for(ConvOp op, const plan::Target& target) {
  mlir::OpBuilder builder(op);
  const int64_t channels = op.getW().getType().getDimSize(1);
  // Kernels give a few channels a layout of their own.
  const bool is_read_in_place =
      has_matrix_units(target) && (LayoutRule::is_worth_a_copy(whole(channels)) || op.getGroups() > 1);
  if (!op.getTransposed() && !is_read_in_place) return op.getW();
  const Value w =
      op.getTransposed() ? reversed_filters(builder, op.getLoc(), op.getW(), op.getGroups()) : op.getW();
  std::vector<int64_t> order = channels_last(tensor_type(w).getRank());
  // A depthwise kernel's vectors run along the filters.
  if (op.getGroups() > 1 && tensor_type(w).getDimSize(1) == 1) std::ranges::rotate(order, order.begin() + 1);
  return laid_out(builder, op.getLoc(), w, order);
}

template <class Fused>
void replace_by(mlir::Operation* op, mlir::ValueRange operands) {
  require_size_rules(op);
  mlir::OpBuilder builder(op);
  const kc_element sums = element_of(operands[0]) == KC_ELEMENT_F64 ? KC_ELEMENT_F64 : KC_ELEMENT_F32;
  mlir::NamedAttrList attributes(op->getAttrDictionary());
  attributes.erase("scaling");
  attributes.set("epilogue", builder.getStringAttr(storing(sums, element_of(op->getResult(0))).text()));
  op->replaceAllUsesWith(
      Fused::create(builder, op->getLoc(), op->getResultTypes(), operands, attributes.getAttrs()));
  op->erase();
}

mlir::LogicalResult rewrite_convolutions(mlir::ModuleOp module, const PassOptions& options) {
  module.walk([&](mlir::Operation* op) {
    if (auto conv = mlir::dyn_cast<ConvOp>(op)) {
      replace_by<FusedConvOp>(op, {conv.getX(), filters_for(conv, target_of(op, options.target))});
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
