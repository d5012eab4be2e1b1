// kcl.matmul, and the narrow kc.gemm that becomes one.
#include "ir/ops/linear/matmul.hpp"

#include <mlir/Dialect/Utils/IndexingUtils.h>
#include <cmath>

#include "ir/dialect/signature.hpp"
#include "ir/interfaces/fused_op.hpp"
#include "ir/lowering/lowering.hpp"
#include "ir/ops/linear/cost.hpp"
#include "ir/ops/linear/gemm.td.hpp"
#include "ir/ops/linear/matmul.td.hpp"
#include "ir/ops/quantize/scaled_product.hpp"

namespace kernelc::ir {
namespace {

using mlir::LogicalResult;
using mlir::Operation;
using mlir::Value;

using plan::ValueId;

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

// Whether a is one matrix that b's batch shares.
bool takes_batch_of_b(Operation* op) {
  const mlir::RankedTensorType a = tensor_type(op->getOperand(0));
  return tensor_type(op->getOperand(1)).getRank() == 3 && (a.getRank() == 2 || a.getDimSize(0) == 1);
}

}  // namespace

void matmul_sizes(SizeRules& rules, Operation* op) {
  Shape shape = rules.of(op->getOperand(0));
  shape.back() = rules.of(op->getOperand(1)).end()[-2];
  if (mlir::isa<MatmulOp>(op) && takes_batch_of_b(op))
    shape = {rules.of(op->getOperand(1))[0], shape.end()[-2], shape.back()};
  rules.range(std::move(shape));
}

plan::Attributes blocks_of_operands(Operation* op) {
  plan::Attributes attributes;
  for (const char* name : {"a_block", "b_block"}) {
    if (const mlir::Attribute block = op->getAttr(name)) attributes[name] = counts_of(block);
  }
  return attributes;
}

ValueId with_batch(Lowerer& lowerer, Value matrix) {
  const ValueId value = lowerer.id(matrix);
  return tensor_type(matrix).getRank() == 3 ? value : lowerer.builder.view(value, {plan::kNoAxis, 0, 1});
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

void MatmulOp::sizes(SizeRules& rules) { matmul_sizes(rules, *this); }

void MatmulOp::lower(Lowerer& lowerer) {
  plan::Launch launch{.scaling = to_string(getScaling())};
  for (const Value operand : FusedValues(*this).own_inputs) launch.inputs.push_back(with_batch(lowerer, operand));
  // The products of a batch may share an operand, or scales.
  const plan::Expression batch = lowerer.builder.shape(launch.inputs[takes_batch_of_b(*this) ? 1 : 0])[0];
  for (auto [index, input] : llvm::enumerate(launch.inputs)) {
    Shape shape = lowerer.builder.shape(input);
    const bool may_be_shared = index >= 2 || is_one(shape[0]);
    if (may_be_shared && std::exchange(shape[0], batch) != batch) input = lowerer.builder.broadcast(input, shape);
  }
  launch_fused(lowerer, *this, kMatmul, blocks_of_operands(*this), std::move(launch), 3);
}

}  // namespace kernelc::ir
