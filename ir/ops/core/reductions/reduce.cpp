// kc.reduce and kc.dot, and the kcl.fused_reduce that both become.
#include <fmt/format.h>
#include <mlir/Dialect/Arith/IR/Arith.h>

#include <kernelc/elements.hpp>

#include "ir/dialect/complex.hpp"
#include "ir/dialect/signature.hpp"
#include "ir/dialect/verifiers.hpp"
#include "ir/fusion/fused_rewriter.hpp"
#include "ir/interfaces/fused_op.hpp"
#include "ir/lowering/lowering.hpp"
#include "ir/ops/core/reductions/reduce.td.hpp"
#include "ir/ops/core/reductions/reduction_types.hpp"
#include "ir/transforms/defaults.hpp"
#include "ir/transforms/pieces.hpp"
#include "ir/transforms/widen.hpp"

namespace kernelc::ir {
namespace {

using mlir::LogicalResult;
using mlir::Value;

LaunchCost cost_of_reduction(const LaunchView& launch) {
  const InstructionsByWidth own = launch.text("accuracy") == "exact" ? InstructionsByWidth{93, {93, 0}}
                                  : launch.text("kind") == "norm2"   ? InstructionsByWidth{26, {28, 1.3}}
                                                                     : InstructionsByWidth{13, {13, 1.2}};
  Shape terms(launch.integer("rank"));
  for (size_t axis = 0; axis < terms.size(); ++axis) terms[axis] = launch.parameter(axis);
  return memory_and_epilogue(launch).with(own.in(launch.yields_f64("prologue")) + launch.fused("prologue"), terms);
}

const PlanOp kReduce("reduce", cost_of_reduction);

Shape without_axes(const Shape& shape, llvm::ArrayRef<int64_t> axes) {
  Shape kept;
  for (const auto [axis, size] : llvm::enumerate(shape)) {
    if (!llvm::is_contained(axes, static_cast<int64_t>(axis))) kept.push_back(size);
  }
  return kept;
}

bool finds_position(ReduceKind kind) { return kind == ReduceKind::kArgmax || kind == ReduceKind::kArgmin; }
bool is_test(ReduceKind kind) { return kind == ReduceKind::kAny || kind == ReduceKind::kAll; }
bool is_extreme(ReduceKind kind) { return kind == ReduceKind::kMax || kind == ReduceKind::kMin; }
bool is_sum(ReduceKind kind) { return kind == ReduceKind::kSum || kind == ReduceKind::kNorm2; }
// An extreme is exact whatever is asked.
bool takes_accuracy(ReduceKind kind) { return is_sum(kind) || is_extreme(kind); }

// Its first own operands are the sizes of x.
struct Reduction {
  Reduction(FusedRewriter& rewriter, Value x) {
    for (const plan::Expression& size : rewriter.sizes.of(x)) operands.own.push_back(rewriter.sizes.value_of(size));
  }

  int load(kc_element type, Value tensor) {
    return cast_keeping_value(prologue, type, operands.load(prologue, tensor));
  }

  Value create(FusedRewriter& rewriter, mlir::Location place, mlir::Type type, llvm::StringRef kind,
               const std::vector<int64_t>& axes, bool is_exact) const {
    return FusedReduceOp::create(rewriter.builder, place, mlir::TypeRange(type), operands.all(), kind, axes,
                                 is_exact ? Accuracy::kExact : Accuracy::kStandard, prologue.text(),
                                 epilogue.text())
        .getResult(0);
  }

  FusedOperands operands;
  FusedExpr prologue;
  FusedExpr epilogue;
};

}  // namespace

// ---- kc.reduce ----

std::vector<int64_t> ReduceOp::reduced_axes() {
  const int64_t rank = getX().getType().getRank();
  const auto all = llvm::seq(rank);
  std::vector<int64_t> axes = getAxes().value_or(std::vector<int64_t>(all.begin(), all.end()));
  for (int64_t& axis : axes) axis += axis < 0 ? rank : 0;
  std::ranges::sort(axes);
  return axes;
}

LogicalResult ReduceOp::verify() {
  const mlir::RankedTensorType x = getX().getType();
  if (getAxesAttr() && !is_counts(getAxesAttr(), -x.getRank(), x.getRank() - 1)) {
    return error_at(*this) << "axes must be a list of axes of " << x << ", which counts its " << x.getRank()
                           << " from 0, or from -1 at the end, not " << getAxesAttr();
  }
  const std::vector<int64_t> sorted = reduced_axes();
  if (const auto twice = std::ranges::adjacent_find(sorted); twice != sorted.end())
    return error_at(*this) << "axes names axis " << *twice << " twice";

  const ReduceKind kind = getKind();
  const std::string name = fmt::format("kind \"{}\"", to_string(kind));
  const mlir::Type result = getType().getElementType();
  if (getAccuracyAttr() && !takes_accuracy(kind)) return error_at(*this) << "accuracy does not apply to " << name;
  if (is_complex(x) && !is_sum(kind))
    return error_at(*this) << name << " does not take complex numbers; \"sum\" and \"norm2\" do";
  if (is_complex(x) && kind == ReduceKind::kNorm2)
    return verify_summed_elements(*this, part_type(x.getElementType()), "accuracy");
  if (kind == ReduceKind::kNorm2 && x.getElementType().isInteger())
    return error_at(*this) << name << " takes floats, not " << x.getElementType();
  if (finds_position(kind) && !result.isSignlessInteger(64) && !result.isSignlessInteger(32))
    return error_at(*this) << name << " gives i64 or i32, not " << result;
  if (is_test(kind) && !result.isSignlessInteger(1)) return error_at(*this) << name << " gives i1, not " << result;
  return finds_position(kind) || is_test(kind) ? verify_terms(*this, getX())
                                               : verify_terms_and_result(*this, getX(), !is_extreme(kind));
}

void ReduceOp::sizes(SizeRules& rules) {
  const std::vector<int64_t> axes = reduced_axes();
  const ReduceKind kind = getKind();
  const bool needs_term =
      finds_position(kind) || (is_extreme(kind) && getX().getType().getElementType().isInteger());
  Shape shape = rules.of(getX());
  Shape reduced;
  for (const int64_t axis : axes) {
    if (needs_term) {
      rules.require(1, Relation::kAtMost, shape[axis],
                    fmt::format("axis {} of x is empty, so it has no {}", axis, to_string(kind)));
    }
    reduced.push_back(std::exchange(shape[axis], whole(1)));
  }
  if (finds_position(kind) && getType().getElementType().isInteger(32)) {
    rules.require(product(reduced), Relation::kAtMost, int64_t{1} << 31,
                  "a position among {left} elements may not fit in i32; use i64");
  }
  rules.result(getResult(), getKeepDims() ? shape : without_axes(shape, axes));
}

plan::Attributes ReduceOp::describe() {
  plan::Attributes attributes = declared_attributes(*this);
  attributes["axes"] = reduced_axes();
  return attributes;
}

void ReduceOp::widen(const Defaults& /*defaults*/) { widen_operands(*this); }

LogicalResult ReduceOp::apply_defaults(const Defaults& defaults) {
  return takes_accuracy(getKind()) ? apply_fp64_defaults(*this, getX(), defaults) : mlir::success();
}

void ReduceOp::to_fused(FusedRewriter& rewriter) {
  ReduceKind kind = getKind();
  const kc_element result = element_of(getResult());
  Reduction reduction(rewriter, getX());
  FusedExpr& epilogue = reduction.epilogue;
  if (is_test(kind)) {
    // These are the max and the min of 0s and 1s. Of no terms those are i32's limits, so the test is for the sign.
    kind = kind == ReduceKind::kAny ? ReduceKind::kMax : ReduceKind::kMin;
    reduction.prologue.yield(reduction.prologue.cast(KC_ELEMENT_I32, reduction.load(KC_ELEMENT_I1, getX())));
    const int extreme = epilogue.in(KC_ELEMENT_I32);
    epilogue.store(0, epilogue.apply("cmpi_sgt", result, {extreme, epilogue.integer(KC_ELEMENT_I32, 0)}));
  } else {
    const kc_element working = working_type(finds_position(kind) || is_extreme(kind) ? element_of(getX()) : result);
    reduction.prologue.yield(reduction.load(working, getX()));
    epilogue.store(
        0, cast_keeping_value(epilogue, result, epilogue.in(finds_position(kind) ? KC_ELEMENT_I64 : working)));
  }

  // Reduced axes are kept by a view.
  const std::vector<int64_t> axes = reduced_axes();
  llvm::SmallVector<int64_t> kept(getType().getShape());
  if (getKeepDims()) {
    for (const int64_t axis : llvm::reverse(axes)) kept.erase(kept.begin() + axis);
  }
  const Value reduced = reduction.create(rewriter, getLoc(), getType().clone(kept), spelling(kind), axes,
                                         is_sum(kind) && getAccuracy() == Accuracy::kExact);
  rewriter.replace(std::ssize(kept) == getType().getRank()
                       ? reduced
                       : rewriter.sizes.reshape(rewriter.builder, reduced, getType(), rewriter.result_shape()));
}

// ---- kc.dot ----

LogicalResult DotOp::verify() {
  const mlir::RankedTensorType x = getX().getType();
  const mlir::RankedTensorType y = getY().getType();
  if (x.getElementType() != y.getElementType() || x.getRank() != y.getRank())
    return error_at(*this) << "x and y must have one shape and element type: x is " << x << " and y is " << y;
  return verify_terms_and_result(*this, getX(), /*is_arithmetic=*/true);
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
  const bool is_exact = getAccuracy() == Accuracy::kExact;
  const bool is_squares = is_exact && getX() == getY();
  const kc_element working = working_type(element_of(getResult()));
  Reduction reduction(rewriter, getX());
  int term = reduction.load(working, getX());
  // A fused expression would round the products, so an exact sum takes y as an operand of its own.
  if (is_exact && !is_squares) reduction.operands.own.push_back(getY());
  if (!is_exact)
    term = reduction.prologue.apply(is_float_element(working) ? "mulf" : "muli", working,
                                    {term, reduction.load(working, getY())});
  reduction.prologue.yield(term);
  reduction.epilogue = storing(working, element_of(getResult()));
  rewriter.replace(reduction.create(rewriter, getLoc(), getType(), is_squares ? "squares" : "sum",
                                    {all.begin(), all.end()}, is_exact));
}

// An exact sum can't be made of rounded products.
llvm::SmallVector<Value> DotOp::decompose(mlir::OpBuilder& builder) {
  if (!getX().getType().getElementType().isFloat() || getAccuracy() == Accuracy::kExact) return {};
  Pieces pieces(builder, *this);
  const Value x = pieces.converted(getX(), working_float(getX()));
  const Value y = pieces.typed_like(pieces.converted(getY(), working_float(getX())), x);
  const Value products = pieces.make<mlir::arith::MulFOp>(x, y);
  const Value total = pieces.reduced(products, "sum", llvm::to_vector(llvm::seq(getX().getType().getRank())));
  return {pieces.converted(total, getType().getElementType())};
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
  const kc_element working = prologue.type(prologue.yielded.value());
  if (working == KC_ELEMENT_F64) launch.fp64 = getAccuracy() == Accuracy::kExact ? "int64" : "native";
  plan::Attributes attributes = declared_attributes(*this);
  attributes.insert(
      {{"kind", getKind().str()}, {"rank", std::ssize(launch.parameters)}, {"factor", std::ssize(launch.inputs)}});
  if (!is_float_element(working)) attributes["integer_terms"] = int64_t{1};
  launch_fused(lowerer, *this, kReduce, std::move(attributes), std::move(launch));
}

}  // namespace kernelc::ir
