// kc.scan, and the kcl.fused_scan that it becomes.
#include <kernelc/elements.hpp>

#include "ir/dialect/axis.hpp"
#include "ir/dialect/complex.hpp"
#include "ir/dialect/signature.hpp"
#include "ir/fusion/fused_rewriter.hpp"
#include "ir/interfaces/fused_op.hpp"
#include "ir/lowering/lowering.hpp"
#include "ir/ops/core/reductions/reduction_types.hpp"
#include "ir/ops/core/reductions/scan.td.hpp"
#include "ir/transforms/widen.hpp"

namespace kernelc::ir {
namespace {

const PlanOp kScan("scan", [](const LaunchView& launch) {
  constexpr InstructionsByWidth kOwn{71, {77, 3.75}};
  return memory_and_epilogue(launch).with(kOwn.in(launch.yields_f64("prologue")) + launch.fused("prologue"),
                                          launch.outputs.at(0).shape);
});

bool is_sum_or_product(ScanKind kind) { return kind == ScanKind::kSum || kind == ScanKind::kProd; }

// An exclusive scan of extremes starts at a limit of the working type. This brings that to the limit of x's type.
int clamp_start(FusedExpr& expr, ScanKind kind, kc_element terms, int value) {
  const kc_element working = expr.type(value);
  if (is_float_element(terms) || terms == working) return value;
  const int64_t count = terms == KC_ELEMENT_I1 ? 2 : int64_t{1} << (8 * element_bytes(terms));
  const int64_t least = terms == KC_ELEMENT_I1 || is_unsigned_element(terms) ? 0 : -count / 2;
  return kind == ScanKind::kMax ? expr.apply("maxsi", working, {value, expr.integer(working, least)})
                                : expr.apply("minsi", working, {value, expr.integer(working, least + count - 1)});
}

}  // namespace

// ---- kc.scan ----

mlir::LogicalResult ScanOp::verify() {
  if (failed(verify_axis(*this, getAxis(), "x", getX()))) return mlir::failure();
  if (is_complex(getX()) && getKind() != ScanKind::kSum)
    return error_at(*this) << "kind " << getKindAttr() << " does not take complex numbers; \"sum\" does";
  return verify_terms_and_result(*this, getX(), is_sum_or_product(getKind()));
}

void ScanOp::sizes(SizeRules& rules) { rules.result(getResult(), rules.of(getX())); }

plan::Attributes ScanOp::describe() {
  plan::Attributes attributes = declared_attributes(*this);
  attributes["axis"] = axis_from_start(getAxis(), getX());
  return attributes;
}

void ScanOp::widen(const Defaults& /*defaults*/) { widen_operands(*this); }

void ScanOp::to_fused(FusedRewriter& rewriter) {
  const kc_element terms = element_of(getX());
  const kc_element result = element_of(getResult());
  const kc_element working = working_type(is_sum_or_product(getKind()) ? result : terms);
  FusedOperands operands;
  for (const plan::Expression& size : rewriter.result_shape())
    operands.own.push_back(rewriter.sizes.value_of(size));
  FusedExpr prologue;
  prologue.yield(cast_keeping_value(prologue, working, operands.load(prologue, getX())));
  FusedExpr epilogue;
  int value = epilogue.in(working);
  if (getExclusive() && !is_sum_or_product(getKind())) value = clamp_start(epilogue, getKind(), terms, value);
  epilogue.store(0, cast_keeping_value(epilogue, result, value));
  rewriter.replace(FusedScanOp::create(rewriter.builder, getLoc(), (*this)->getResultTypes(), operands.all(),
                                       getKind(), axis_from_start(getAxis(), getX()), getExclusive(), getReverse(),
                                       prologue.text(), epilogue.text())
                       .getResult(0));
}

// ---- kcl.fused_scan ----

void FusedScanOp::sizes(SizeRules& rules) {
  Shape range;
  for (const mlir::Value size : FusedValues(*this).own_inputs) range.push_back(rules.integer(size));
  rules.range(std::move(range));
}

void FusedScanOp::lower(Lowerer& lowerer) {
  const FusedParts parts(*this);
  const FusedExpr& prologue = parts.exprs.at(kPrologue);
  plan::Launch launch;
  if (prologue.type(prologue.yielded.value()) == KC_ELEMENT_F64) launch.fp64 = "native";
  launch_fused(lowerer, *this, kScan, declared_attributes(*this), std::move(launch));
}

}  // namespace kernelc::ir
