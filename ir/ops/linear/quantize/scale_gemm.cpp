// The element types that a kc.gemm may have, and what becomes of one whose operands are narrower than f64.
#include <mlir/Dialect/Arith/IR/Arith.h>
#include <mlir/Dialect/Utils/IndexingUtils.h>
#include <cmath>

#include "ir/dialect/signature.hpp"
#include "ir/fusion/fused_expr.hpp"
#include "ir/ops/core/views/transpose.td.hpp"
#include "ir/ops/linear/gemm.hpp"
#include "ir/ops/linear/matmul.td.hpp"
#include "ir/ops/quantize/quantize.td.hpp"
#include "ir/ops/quantize/scaled_product.hpp"
#include "ir/transforms/defaults.hpp"
#include "ir/transforms/widen.hpp"

namespace kernelc::ir {
namespace {

using mlir::LogicalResult;
using mlir::Value;

// f32 serves unless the result is wider, or alpha or beta is out of its range.
FusedExpr epilogue_of(GemmOp op) {
  const auto is_single = [](double factor) { return factor == 0 || std::isnormal(static_cast<float>(factor)); };
  const kc_element result = element_of(op);
  const bool is_wide = result == KC_ELEMENT_F64 || !is_single(op.getAlpha()) || !is_single(op.effective_beta());
  const kc_element working = is_wide ? KC_ELEMENT_F64 : KC_ELEMENT_F32;
  FusedExpr expr;
  const auto times = [&](double factor, int value) {
    value = expr.cast(working, value);
    if (factor == 1) return value;
    return expr.apply("mulf", working, {expr.real(working, is_wide ? factor : static_cast<float>(factor)), value});
  };
  int value = times(op.getAlpha(), expr.in(KC_ELEMENT_F32));
  if (op.effective_beta() != 0)
    value = expr.apply("addf", working, {value, times(op.getBeta(), expr.load(result, 0))});
  expr.store(0, expr.cast(result, value));
  return expr;
}

}  // namespace

bool comes_with_scales(Value operand) {
  while (auto transpose = operand.getDefiningOp<TransposeOp>()) operand = transpose.getX();
  return operand.getDefiningOp<DequantizeOp>() != nullptr;
}

LogicalResult GemmOp::verify_elements() {
  const mlir::Type a = getA().getType().getElementType();
  const mlir::Type b = getB().getType().getElementType();
  const mlir::Type result = getType().getElementType();
  const unsigned width = a.getIntOrFloatBitWidth();
  for (const mlir::Type type : {a, b}) {
    if (mlir::isa<mlir::Float8E8M0FNUType>(type))
      return error_at(*this) << type << " is only for scales; see kc.dequantize";
  }
  // FP8 units take either format on either side.
  if (a != b && (width != 8 || b.getIntOrFloatBitWidth() != 8)) {
    return error_at(*this) << "a and b must have one element type, not " << a << " and " << b;
  }
  if (result != a && result.getIntOrFloatBitWidth() <= width) {
    return error_at(*this) << "the result's element type must be " << a << " or wider, not " << result;
  }
  if (getC() && getC().getType().getElementType() != result) {
    return error_at(*this) << "c must have the result's element type, " << result << ", not "
                           << getC().getType().getElementType();
  }
  return mlir::success();
}

// A recipe or a kc.dequantize asks for FP8 units, and those sum in f32.
void GemmOp::widen(const Defaults& defaults) {
  const Scaling recipe = scaling_or_default(*this, defaults);
  if (is_fp64() || is_recipe(recipe) || comes_with_scales(getA()) || comes_with_scales(getB())) return;
  widen_operands(*this);
  if (!is_fp64()) return;
  // Stored recipes may have one for it, and this says where.
  setScalingAttr(enum_attribute(getContext(), recipe));
  if (defaults.fp64 == "int64" || asks_native_and_exact(defaults)) pass_over_default_fp64(*this, defaults);
}

LogicalResult GemmOp::apply_scaling(ScalingRewriter& rewriter) {
  std::optional<ScaledProduct> product = scale_product(rewriter, *this);
  if (!product) return mlir::failure();
  mlir::RankedTensorType type = getType();
  const std::vector<int64_t> axes = product->is_swapped ? last_two_swapped(type.getRank()) : std::vector<int64_t>{};
  product->attributes.emplace_back("epilogue", rewriter.builder.getStringAttr(epilogue_of(*this).text()));
  if (effective_beta() != 0) product->operands.push_back(rewriter.transposed(getC(), axes));
  if (product->is_swapped) type = type.clone(mlir::applyPermutation(type.getShape(), axes));
  auto made = rewriter.create_with<MatmulOp>(type, product->operands, product->attributes);
  getResult().replaceAllUsesWith(rewriter.transposed(made.getResult(0), axes));
  return mlir::success();
}

}  // namespace kernelc::ir
