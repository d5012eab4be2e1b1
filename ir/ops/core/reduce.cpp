// kc.reduce and kc.dot, and the kcl.fused_reduce that both become.
#include "ir/dialect/signature.hpp"
#include "ir/dialect/verifiers.hpp"
#include "ir/fusion/fused_rewriter.hpp"
#include "ir/interfaces/fused_op.hpp"
#include "ir/lowering/lowering.hpp"
#include "ir/ops/core/reduce.td.hpp"
#include "ir/transforms/defaults.hpp"
#include "ir/transforms/widen.hpp"

namespace kernelc::ir {
namespace {

using mlir::LogicalResult;
using mlir::Operation;
using mlir::Value;

const PlanOp kReduce("reduce", memory_bound);

Shape without_axes(const Shape& shape, llvm::ArrayRef<int64_t> axes) {
  Shape kept;
  for (const auto [axis, size] : llvm::enumerate(shape)) {
    if (!llvm::is_contained(axes, static_cast<int64_t>(axis))) kept.push_back(size);
  }
  return kept;
}

LogicalResult verify_reduced_elements(Operation* op, Value x) {
  const mlir::Type given = tensor_type(x).getElementType();
  if (!given.isF64() && !given.isF32() && !given.isF16() && !given.isBF16())
    return error_at(op) << "x must hold f64, f32, f16 or bf16, not " << given;
  return verify_summed_elements(op, given, "accuracy");
}

// With `y`, it reduces the products of x and y. A fused expression would round those, so an exact sum takes y as an
// operand of its own.
void replace_by_fused_reduce(FusedRewriter& rewriter, Operation* op, llvm::StringRef kind,
                             const std::vector<int64_t>& axes, bool is_exact, Value x, Value y = {}) {
  FusedOperands operands;
  for (const plan::Expression& size : rewriter.sizes.of(x)) operands.own.push_back(rewriter.sizes.value_of(size));
  const kc_element working = element_of(x) == KC_ELEMENT_F64 ? KC_ELEMENT_F64 : KC_ELEMENT_F32;
  FusedExpr prologue;
  const auto load = [&](Value tensor) { return prologue.cast(working, operands.load(prologue, tensor)); };
  const int term = load(x);
  if (y && is_exact) operands.own.push_back(y);
  prologue.yield(y && !is_exact ? prologue.apply("mulf", working, {term, load(y)}) : term);
  rewriter.replace(FusedReduceOp::create(rewriter.builder, op->getLoc(), op->getResultTypes(), operands.all(), kind,
                                         axes, is_exact ? Accuracy::kExact : Accuracy::kStandard, prologue.text(),
                                         storing(working, element_of(op->getResult(0))).text())
                       .getResult(0));
}

}  // namespace

// ---- kc.reduce ----

std::vector<int64_t> ReduceOp::reduced_axes() {
  const auto all = llvm::seq(getX().getType().getRank());
  std::vector<int64_t> axes = getAxes().value_or(std::vector<int64_t>(all.begin(), all.end()));
  std::ranges::sort(axes);
  return axes;
}

LogicalResult ReduceOp::verify() {
  const mlir::RankedTensorType x = getX().getType();
  if (getAxesAttr() && !is_counts(getAxesAttr(), 0, x.getRank() - 1)) {
    return error_at(*this) << "axes must be a list of axes of " << x << ", which counts its " << x.getRank()
                           << " from 0, not " << getAxesAttr();
  }
  const std::vector<int64_t> sorted = reduced_axes();
  if (const auto twice = std::ranges::adjacent_find(sorted); twice != sorted.end())
    return error_at(*this) << "axes names axis " << *twice << " twice";
  return verify_reduced_elements(*this, getX());
}

void ReduceOp::sizes(SizeRules& rules) {
  rules.result(getResult(), without_axes(rules.of(getX()), reduced_axes()));
}

plan::Attributes ReduceOp::describe() {
  plan::Attributes attributes = declared_attributes(*this);
  attributes["axes"] = reduced_axes();
  return attributes;
}

void ReduceOp::widen(const Defaults& /*defaults*/) { widen_operands(*this); }

LogicalResult ReduceOp::apply_defaults(const Defaults& defaults) {
  return apply_fp64_defaults(*this, getX(), defaults);
}

void ReduceOp::to_fused(FusedRewriter& rewriter) {
  const bool is_sum = getKind() != ReduceKind::kMax && getKind() != ReduceKind::kMin;
  replace_by_fused_reduce(rewriter, *this, spelling(getKind()), reduced_axes(),
                          is_sum && getAccuracy() == Accuracy::kExact, getX());
}

// ---- kc.dot ----

LogicalResult DotOp::verify() {
  const mlir::RankedTensorType x = getX().getType();
  const mlir::RankedTensorType y = getY().getType();
  if (x.getElementType() != y.getElementType() || x.getRank() != y.getRank())
    return error_at(*this) << "x and y must have one shape and element type: x is " << x << " and y is " << y;
  return verify_reduced_elements(*this, getX());
}

void DotOp::sizes(SizeRules& rules) {
  rules.common_shape(getOperands());
  rules.result(getResult(), {});
}

void DotOp::widen(const Defaults& /*defaults*/) { widen_operands(*this); }

LogicalResult DotOp::apply_defaults(const Defaults& defaults) {
  return apply_fp64_defaults(*this, getX(), defaults);
}

void DotOp::to_fused(FusedRewriter& rewriter) {
  const auto all = llvm::seq(getX().getType().getRank());
  const std::vector<int64_t> axes(all.begin(), all.end());
  const bool is_exact = getAccuracy() == Accuracy::kExact;
  if (is_exact && getX() == getY()) return replace_by_fused_reduce(rewriter, *this, "squares", axes, true, getX());
  replace_by_fused_reduce(rewriter, *this, "sum", axes, is_exact, getX(), getY());
}

// ---- kcl.fused_reduce ----

mlir::ValueRange FusedReduceOp::term_sizes() {
  const mlir::ValueRange own = FusedValues(*this).own_inputs;
  return !own.empty() && is_tensor(own.back()) ? own.drop_back() : own;
}

void FusedReduceOp::sizes(SizeRules& rules) {
  Shape terms;
  for (const Value size : term_sizes()) terms.push_back(rules.integer(size));
  rules.ranges(without_axes(terms, getAxes()), terms);
}

void FusedReduceOp::lower(Lowerer& lowerer) {
  const FusedParts parts(*this);
  plan::Launch launch{.inputs = lowerer.ids(parts.own_inputs.drop_front(term_sizes().size()))};
  for (const Value size : term_sizes()) launch.parameters.push_back(lowerer.integer(*this, size));
  const FusedExpr& prologue = parts.exprs.at(kPrologue);
  if (prologue.type(prologue.yielded.value()) == KC_ELEMENT_F64)
    launch.fp64 = getAccuracy() == Accuracy::kExact ? "int64" : "native";
  plan::Attributes attributes = declared_attributes(*this);
  attributes.insert(
      {{"kind", getKind().str()}, {"rank", std::ssize(launch.parameters)}, {"factor", std::ssize(launch.inputs)}});
  launch_fused(lowerer, *this, kReduce, std::move(attributes), std::move(launch));
}

}  // namespace kernelc::ir
