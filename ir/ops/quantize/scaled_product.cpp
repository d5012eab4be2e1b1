#include "ir/ops/quantize/scaled_product.hpp"

#include <mlir/Dialect/Arith/IR/Arith.h>

#include "ir/dialect/signature.hpp"
#include "ir/interfaces/views.hpp"
#include "ir/ops/core/views/broadcast.td.hpp"
#include "ir/ops/core/views/reshape.td.hpp"
#include "ir/ops/quantize/gemm_operands.hpp"
#include "ir/ops/quantize/quantize.hpp"
#include "numerics/narrow/block_scales.hpp"

namespace kernelc::ir {
namespace {

using mlir::LogicalResult;
using mlir::Operation;
using mlir::Value;

constexpr llvm::StringLiteral kUnreadable =
    "a block must lie in one matrix, and hold all terms or a multiple of 32";

bool comes_from_dequantize(Value value) {
  Operation* op = value.getDefiningOp();
  while (is_view(op) || mlir::isa_and_present<BroadcastOp, ReshapeOp>(op)) op = op->getOperand(0).getDefiningOp();
  return mlir::isa_and_present<DequantizeOp>(op);
}

LogicalResult verify_kinds(Operation* op, const GemmOperand& a, const GemmOperand& b, Scaling recipe) {
  if (is_fp4(a.fp4) || is_fp4(b.fp4)) return mlir::success();
  if (a.is_quantized() && b.is_quantized()) {
    const auto element = [](const GemmOperand& operand) {
      return operand.scales ? element_of(operand.scales) : KC_ELEMENT_F32;
    };
    if (element(a) == element(b) && a.block.back() == b.block.back()) return mlir::success();
    return error_at(op) << "scale kinds differ: a has " << a.scales_text() << ", and b has " << b.scales_text();
  }
  const GemmOperand& given = a.is_quantized() ? a : b;
  const Scaling kind = recipe == Scaling::kDelayed ? Scaling::kTensor : recipe;
  if (!given.is_quantized() || recipe == Scaling::kNone || kind == given.recipe()) return mlir::success();
  return error_at(op) << "scale kinds differ: " << given.role << " comes with " << given.scales_text()
                      << ", which scaling = \"" << to_string(recipe) << "\" can't give "
                      << (&given == &a ? b : a).role << "; use "
                      << (is_recipe(given.recipe()) ? '"' + to_string(given.recipe()) + "\", " : "")
                      << "\"none\" or \"auto\"";
}

class ProductScaler {
 public:
  ProductScaler(ScalingRewriter& rewriter, MatrixProductOp op) : rewriter_(rewriter), op_(op) {}

  std::optional<ScaledProduct> scale() {
    const GemmOperand a(op_, 0);
    const GemmOperand b(op_, 1);
    if (failed(verify_kinds(op_, a, b, recipe_))) return std::nullopt;
    for (const GemmOperand* operand : {&a, &b}) {
      if (operand->is_quantized() || !comes_from_dequantize(operand->data)) continue;
      remark_on_expanding(*operand, operand->obstacle);
    }
    if (is_fp4(written_) && !a.is_quantized() && !b.is_quantized()) {
      const QuantizeRequest weights{as_plain(1).data, written_, blocks_along_rows(written_, std::ssize(b.axes))};
      return product_of({as_plain(0), rewriter_.quantized(weights, b.role)}, written_);
    }
    if (is_recipe(a.recipe()) && a.recipe() == b.recipe())
      return product_of({as_given(a), as_given(b)}, a.recipe());
    if (is_recipe(recipe_) && !(a.is_quantized() && b.is_quantized()) && !is_fp4(a.fp4) && !is_fp4(b.fp4))
      return product_of({as_quantized(0, a), as_quantized(1, b)}, recipe_);
    if (b.suits_weights()) {
      remark_if_expanded(a, "FP8 units don't take them and b's together");
      return product_of({as_plain(0), as_given(b)}, b.fp4);
    }
    if (a.suits_weights() && !op_.group_offsets()) {
      remark_if_expanded(b, kUnreadable);
      return product_of({as_plain(1), as_given(a)}, a.fp4, /*is_swapped=*/true);
    }
    remark_if_expanded(a, a.suits_weights() ? "the weights have none that match" : kUnreadable);
    remark_if_expanded(b, kUnreadable);
    return product_of({as_plain(0), as_plain(1)}, Scaling::kNone);
  }

 private:
  Scaled as_given(const GemmOperand& operand) {
    const Value data = rewriter_.transposed(operand.data, operand.axes);
    Value tensor_scale = operand.tensor_scale;
    if (tensor_scale && tensor_type(tensor_scale).getRank() == 0)
      tensor_scale = rewriter_.reshaped(tensor_scale, std::vector<int64_t>(operand.axes.size(), 1));
    if (operand.scales)
      return {data, rewriter_.transposed(operand.scales, operand.axes), operand.block, tensor_scale};
    const auto type =
        mlir::RankedTensorType::get(std::vector<int64_t>(operand.axes.size(), 1), rewriter_.builder.getF32Type());
    return {data, rewriter_.create<mlir::arith::ConstantOp>(mlir::DenseElementsAttr::get(type, 1.0F)),
            operand.block};
  }

  Scaled as_plain(int side) { return {rewriter_.transposed(op_->getOperand(side), op_.operand_axes(side))}; }

  Scaled as_quantized(int side, const GemmOperand& operand) {
    if (operand.is_quantized()) return as_given(operand);
    QuantizeRequest request{as_plain(side).data, recipe_, blocks_along_rows(recipe_, std::ssize(operand.axes))};
    if (side == 1 && recipe_ == Scaling::kBlock) request.block.end()[-2] = numerics::kScaleBlock;
    // Rows in no group may hold anything, and must not reach a scale that others share.
    if (op_.group_offsets() && side == 0 && request.block[0] == 0)
      request.lengths = rewriter_.last_of(op_.group_offsets());
    return rewriter_.quantized(request, operand.role);
  }

  ScaledProduct product_of(const std::array<Scaled, 2>& operands, Scaling scaling, bool is_swapped = false) {
    ScaledProduct product{operands,
                          {operands[0].data, operands[1].data},
                          {{"scaling", enum_attribute(op_->getContext(), scaling)}},
                          is_swapped};
    for (const auto [name, operand] : llvm::zip(std::array{"a_block", "b_block"}, operands)) {
      if (!operand.scales) continue;
      product.operands.push_back(operand.scales);
      product.attributes.emplace_back(
          name, rewriter_.builder.getI64ArrayAttr(llvm::ArrayRef(operand.block).take_back(2)));
    }
    if (operands[1].tensor_scale) {
      product.operands.push_back(operands[1].tensor_scale);
      product.attributes.emplace_back("tensor_scaled", rewriter_.builder.getUnitAttr());
    }
    return product;
  }

  void remark_on_expanding(const GemmOperand& operand, const llvm::Twine& reason) {
    mlir::emitRemark(op_->getLoc()) << op_->getName().getStringRef() << ": " << operand.role
                                    << " is expanded first: " << reason;
  }

  void remark_if_expanded(const GemmOperand& operand, llvm::StringRef reason) {
    if (operand.is_quantized()) remark_on_expanding(operand, "it has " + operand.scales_text() + ", and " + reason);
  }

  ScalingRewriter& rewriter_;
  MatrixProductOp op_;
  Scaling recipe_ = rewriter_.recipe();
  Scaling written_ = op_->hasAttr("scaling") ? enum_of<Scaling>(op_->getAttr("scaling")) : Scaling::kNone;
};

}  // namespace

std::optional<ScaledProduct> scale_product(ScalingRewriter& rewriter, MatrixProductOp op) {
  return ProductScaler(rewriter, op).scale();
}

}  // namespace kernelc::ir
