// Rewrites a kc.grouped_gemm into a kcl.grouped_matmul, with the quantisers of its recipe.
#include "ir/dialect/signature.hpp"
#include "ir/fusion/fused_expr.hpp"
#include "ir/ops/experts/grouped_gemm.td.hpp"
#include "ir/ops/quantize/gemm_operands.hpp"
#include "ir/ops/quantize/scaled_product.hpp"

namespace kernelc::ir {

mlir::LogicalResult GroupedGemmOp::apply_defaults(const Defaults& defaults) {
  if (!getScaling()) setScalingAttr(enum_attribute(getContext(), default_scaling_of(*this, defaults)));
  return mlir::success();
}

mlir::LogicalResult GroupedGemmOp::apply_scaling(ScalingRewriter& rewriter) {
  std::optional<ScaledProduct> product = scale_product(rewriter, *this);
  if (!product) return mlir::failure();
  product->operands.push_back(getOffsets());
  if (getBias()) {
    product->operands.push_back(getBias());
    product->attributes.emplace_back("bias", rewriter.builder.getUnitAttr());
  }
  product->attributes.emplace_back(
      "epilogue", rewriter.builder.getStringAttr(storing(KC_ELEMENT_F32, element_of(getResult())).text()));
  getResult().replaceAllUsesWith(
      rewriter.create_with<GroupedMatmulOp>(getType(), product->operands, product->attributes).getResult(0));
  return mlir::success();
}

}  // namespace kernelc::ir
