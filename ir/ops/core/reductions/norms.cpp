#include "ir/ops/core/reductions/norms.hpp"

#include <fmt/format.h>
#include <mlir/IR/TypeUtilities.h>

#include <cmath>

#include "ir/dialect/signature.hpp"
#include "ir/fusion/fused_rewriter.hpp"
#include "ir/interfaces/fused_op.hpp"
#include "ir/lowering/lowering.hpp"
#include "ir/patterns/evaluate.hpp"
#include "ir/transforms/widen.hpp"

namespace kernelc::ir {
namespace {

using mlir::LogicalResult;
using mlir::Operation;
using mlir::Value;

LaunchCost cost_of_norm(const LaunchView& launch) {
  const std::string kind = launch.text("kind");
  const InstructionsByWidth own = kind == "softmax" ? InstructionsByWidth{15.5, {49, 20.4}}
                                  : kind == "layer" ? InstructionsByWidth{17, {28.4, 7.9}}
                                                    : InstructionsByWidth{10.8, {20.4, 4.4}};
  return memory_and_epilogue(launch).with(own.in(launch.yields_f64("prologue")) + launch.fused("prologue"),
                                          launch.outputs.at(0).shape);
}

const PlanOp kNormalize("normalize", cost_of_norm);

struct WeightUse {
  const char* role;
  const char* opcode;
  double neutral;
};
constexpr std::array<WeightUse, 2> kWeights{{{"gamma", "mulf", 1}, {"beta", "addf", -0.0}}};

bool holds_floats(Value value) {
  const mlir::Type element = mlir::getElementTypeOrSelf(value);
  return is_tensor(value) && (element.isF64() || element.isF32() || element.isF16() || element.isBF16());
}

LogicalResult verify_rows(Operation* op, const char* role, Value value) {
  if (holds_floats(value) && tensor_type(value).getRank() > 0) return mlir::success();
  return error_at(op) << role << " must be a tensor of f64, f32, f16 or bf16 with an axis or more, not "
                      << value.getType();
}

}  // namespace

LogicalResult verify_norm(Operation* op, Value x, mlir::ValueRange weights) {
  if (failed(verify_rows(op, "x", x))) return mlir::failure();
  if (!holds_floats(op->getResult(0)))
    return error_at(op) << "the result must be a tensor of f64, f32, f16 or bf16, not "
                        << op->getResult(0).getType();
  for (const auto [use, vector] : llvm::zip(kWeights, weights)) {
    if (failed(verify_rows(op, use.role, vector))) return mlir::failure();
    if (tensor_type(vector).getRank() == 1) continue;
    return error_at(op) << use.role << " must be a vector as long as x's rows: x is " << x.getType() << " and "
                        << use.role << " is " << vector.getType();
  }
  return mlir::success();
}

void norm_sizes(SizeRules& rules, Operation* op, Value x, mlir::ValueRange weights) {
  const Shape shape = rules.result(op->getResult(0), rules.of(x));
  for (const auto [use, vector] : llvm::zip(kWeights, weights)) {
    rules.require(rules.of(use.role, vector, 0), Relation::kEqual, {shape.back(), "x", x},
                  fmt::format("{} has {{left}} elements, but a row of x has {{right}}", use.role));
  }
}

// Gamma and beta are applied before the one rounding to the result's type.
void norm_to_fused(FusedRewriter& rewriter, Operation* op, NormKind kind, double eps, Value x,
                   mlir::ValueRange weights, bool nan_if_masked) {
  const mlir::RankedTensorType type = tensor_type(op->getResult(0));
  const kc_element working = element_of(x) == KC_ELEMENT_F64 ? KC_ELEMENT_F64 : KC_ELEMENT_F32;
  FusedOperands operands{rewriter.sizes.values_for(type, rewriter.result_shape())};
  FusedExpr prologue;
  prologue.yield(operands.load(prologue, x));
  FusedExpr epilogue;
  int value = epilogue.in(working);
  for (const auto [use, vector] : llvm::zip(kWeights, weights)) {
    const double number = number_in(vector).value_or(NAN);
    if (number == use.neutral && std::signbit(number) == std::signbit(use.neutral)) continue;
    const Value spread = rewriter.sizes.broadcast(rewriter.builder, vector, type, rewriter.result_shape());
    value = epilogue.apply(use.opcode, working, {value, epilogue.cast(working, operands.load(epilogue, spread))});
  }
  epilogue.store(0, epilogue.cast(element_of(op->getResult(0)), value));
  rewriter.replace(NormalizeOp::create(rewriter.builder, op->getLoc(), op->getResultTypes(), operands.all(), kind,
                                       eps, prologue.text(), epilogue.text(), nullptr, nullptr, nan_if_masked)
                       .getResult(0));
}

// ---- kc.layer_norm ----

LogicalResult LayerNormOp::verify() { return verify_norm(*this, getX(), {getGamma(), getBeta()}); }

void LayerNormOp::sizes(SizeRules& rules) { norm_sizes(rules, *this, getX(), {getGamma(), getBeta()}); }

void LayerNormOp::widen(const Defaults& /*defaults*/) { widen_operands(*this); }

void LayerNormOp::to_fused(FusedRewriter& rewriter) {
  norm_to_fused(rewriter, *this, NormKind::kLayer, getEps(), getX(), {getGamma(), getBeta()});
}

// ---- kc.rms_norm ----

LogicalResult RmsNormOp::verify() { return verify_norm(*this, getX(), getGamma()); }

void RmsNormOp::sizes(SizeRules& rules) { norm_sizes(rules, *this, getX(), getGamma()); }

void RmsNormOp::widen(const Defaults& /*defaults*/) { widen_operands(*this); }

void RmsNormOp::to_fused(FusedRewriter& rewriter) {
  norm_to_fused(rewriter, *this, NormKind::kRms, getEps(), getX(), getGamma());
}

// ---- kcl.normalize ----

void NormalizeOp::sizes(SizeRules& rules) {
  rules.range(rules.from_operands(tensor_type(getOutputs().front()), FusedValues(*this).own_inputs));
}

void NormalizeOp::lower(Lowerer& lowerer) {
  launch_fused(lowerer, *this, kNormalize, declared_attributes(*this), {});
}

}  // namespace kernelc::ir
