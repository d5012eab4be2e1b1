// The element types that a kc.gemm may have, and what becomes of one whose operands are narrower than f64.
#include <mlir/Dialect/Arith/IR/Arith.h>
#include <mlir/Dialect/Tensor/IR/Tensor.h>
#include <mlir/Dialect/Utils/IndexingUtils.h>
#include <mlir/Dialect/Utils/StaticValueUtils.h>

#include "ir/dialect/complex.hpp"
#include "ir/dialect/signature.hpp"
#include "ir/fusion/fused_expr.hpp"
#include "ir/ops/core/views/broadcast.td.hpp"
#include "ir/ops/core/views/transpose.td.hpp"
#include "ir/ops/linear/gemm.hpp"
#include "ir/ops/linear/matmul.td.hpp"
#include "ir/ops/linear/narrow_update.hpp"
#include "ir/ops/linear/triangle.hpp"
#include "ir/ops/quantize/gemm_operands.hpp"
#include "ir/ops/quantize/quantize.td.hpp"
#include "ir/ops/quantize/scaled_product.hpp"
#include "ir/transforms/defaults.hpp"
#include "ir/transforms/widen.hpp"

namespace kernelc::ir {
namespace {

using mlir::LogicalResult;
using mlir::Value;

FusedExpr epilogue_of(GemmOp op, bool is_transposed) {
  return NarrowUpdate{element_of(op), op.getAlpha(), op.effective_beta(), TriangleMask::of(op, is_transposed)}
      .epilogue();
}

// An FP8 value times its scale is exact in f64.
Value as_f64(ScalingRewriter& rewriter, const Scaled& operand) {
  const mlir::Type type = tensor_type(operand.data).clone(rewriter.builder.getF64Type());
  if (!operand.scales) return rewriter.create<mlir::arith::ExtFOp>(type, operand.data);
  return rewriter.create<DequantizeOp>(type, operand.data, operand.scales,
                                       rewriter.builder.getI64ArrayAttr(operand.block));
}

// Only a narrow product may have one matrix for a whole batch. An f64 one needs a view that repeats it.
Value for_batch_of(ScalingRewriter& rewriter, Value x, Value other) {
  const mlir::RankedTensorType type = tensor_type(x);
  const auto is_shared = [](mlir::RankedTensorType matrices) {
    return matrices.getRank() == 2 || matrices.getDimSize(0) == 1;
  };
  if (tensor_type(other).getRank() == 2 || !is_shared(type) ||
      (type.getRank() == 3 && is_shared(tensor_type(other))))
    return x;
  const auto size = [&](Value tensor, int64_t axis) {
    return mlir::tensor::getMixedSize(rewriter.builder, x.getLoc(), tensor, axis);
  };
  const auto [shape, sizes] =
      mlir::decomposeMixedValues({size(other, 0), size(x, type.getRank() - 2), size(x, type.getRank() - 1)});
  return rewriter.create<BroadcastToOp>(type.clone(shape), x, sizes);
}

// FP8 units sum in f32, which lacks the range and the precision that an f64 result promises.
Value multiply_in_f64(ScalingRewriter& rewriter, GemmOp op, const ScaledProduct& product) {
  mlir::emitRemark(op.getLoc()) << "kc.gemm: its result is f64, so its FP8 operands are expanded and multiplied as "
                                   "with fp64 = \"native\"; an f32 result would use FP8 units";
  const Value a = as_f64(rewriter, product.sides[product.is_swapped ? 1 : 0]);
  const Value b = as_f64(rewriter, product.sides[product.is_swapped ? 0 : 1]);
  llvm::SmallVector<Value> operands{for_batch_of(rewriter, a, b), for_batch_of(rewriter, b, a)};
  if (op.getC()) operands.push_back(op.getC());
  mlir::NamedAttrList attributes(op->getAttrDictionary());
  attributes.erase("trans_a");
  attributes.erase("scaling");
  attributes.set("trans_b", rewriter.builder.getBoolAttr(true));
  attributes.set("fp64", enum_attribute(op.getContext(), Fp64::kNative));
  return rewriter.create_with<GemmOp>(op.getType(), operands, attributes.getAttrs());
}

LogicalResult verify_complex_elements(GemmOp op) {
  const mlir::Type a = op.getA().getType().getElementType();
  const mlir::Type b = op.getB().getType().getElementType();
  if (part_type(a) != part_type(b))
    return error_at(op) << "a and b must have one element type, or one must be the other's part, not " << a
                        << " and " << b;
  const mlir::Type product = is_complex(a) ? a : b;
  const Product operands(op);
  for (const Matrix& other : {operands.result, operands.c}) {
    if (!other.value || other.type().getElementType() == product) continue;
    return error_at(op) << "the product of " << a << " and " << b << " is " << product << ", but " << other.role
                        << " is " << other.type().getElementType();
  }
  return mlir::success();
}

}  // namespace

bool comes_with_scales(Value operand) {
  while (auto transpose = operand.getDefiningOp<TransposeOp>()) operand = transpose.getX();
  return operand.getDefiningOp<DequantizeOp>() != nullptr;
}

LogicalResult GemmOp::verify_elements() {
  if (has_complex(*this)) return verify_complex_elements(*this);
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

// Under a recipe or after a kc.dequantize, the operands are first rounded to FP8, so apply_scaling widens them.
void GemmOp::widen(const Defaults& defaults) {
  const Scaling recipe = scaling_or_default(*this, defaults);
  if (!is_scaled() || is_recipe(recipe) || comes_with_scales(getA()) || comes_with_scales(getB())) return;
  widen_operands(*this);
  if (!is_fp64()) return;
  // Stored recipes may have one for it, and this says where.
  setScalingAttr(enum_attribute(getContext(), recipe));
  const bool asks_native_and_bits = defaults.fp64 == "native" && !defaults.bits.empty();
  if (defaults.fp64 == "int64" || asks_native_and_exact(defaults) || asks_native_and_bits)
    pass_over_default_fp64(*this, defaults);
}

LogicalResult GemmOp::apply_defaults(const Defaults& defaults) {
  if (!getScaling()) {
    const Scaling scaling = is_scaled() ? default_scaling_of(*this, defaults) : Scaling::kNone;
    const bool needs_f64 = is_fp4(scaling) && getType().getElementType().isF64();
    setScalingAttr(enum_attribute(getContext(), needs_f64 ? Scaling::kNone : scaling));
  }
  return apply_fp64_defaults(*this, getA(), defaults);
}

LogicalResult GemmOp::apply_scaling(ScalingRewriter& rewriter) {
  std::optional<ScaledProduct> product = scale_product(rewriter, *this);
  if (!product) return mlir::failure();
  if (getType().getElementType().isF64()) {
    getResult().replaceAllUsesWith(multiply_in_f64(rewriter, *this, *product));
    return mlir::success();
  }
  mlir::RankedTensorType type = getType();
  const std::vector<int64_t> axes = product->is_swapped ? last_two_swapped(type.getRank()) : std::vector<int64_t>{};
  product->attributes.emplace_back("epilogue",
                                   rewriter.builder.getStringAttr(epilogue_of(*this, product->is_swapped).text()));
  if (effective_beta() != 0 || keeps_part_of_c(*this))
    product->operands.push_back(rewriter.transposed(getC(), axes));
  if (product->is_swapped) type = type.clone(mlir::applyPermutation(type.getShape(), axes));
  auto made = rewriter.create_with<MatmulOp>(type, product->operands, product->attributes);
  getResult().replaceAllUsesWith(rewriter.transposed(made.getResult(0), axes));
  return mlir::success();
}

}  // namespace kernelc::ir
