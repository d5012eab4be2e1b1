// The patterns of an expert layer that sorts its picks itself, as Hugging Face's do:
//
//     %sorted, %order = kc.sort (kc.reshape %picks)
//     %rows = kc.gather %x, (%order / k)
//     %offsets = tensor.concat %zero, (kc.scan (a count of each expert))
//     %made = kc.grouped_gemm %rows, %w, %offsets
//     %unsorted = kc.scatter %any, %order, (%made + kc.gather %bias, %sorted)
//     %y = kc.reduce (kc.reshape %unsorted * %weights) {kind = "sum", axes = [1]}
//
// becomes
//
//     %rows, %offsets, %slots = kc.dispatch %x, %picks
//     %made = kc.grouped_gemm %rows, %w, %offsets, %bias
//     %y = kc.combine %made, %slots, %weights
//
// Both sorts are stable, so the rows have one order, and each piece can be replaced by itself. The picks must come
// from a kc.top_k or a kc.route: the pieces and kc.dispatch differ on an expert that is out of range.
#include <mlir/Dialect/Arith/IR/Arith.h>
#include <mlir/Dialect/Tensor/IR/Tensor.h>

#include "ir/dialect/axis.hpp"
#include "ir/ops/core/indexing/gather.td.hpp"
#include "ir/ops/core/indexing/iota.td.hpp"
#include "ir/ops/core/indexing/pad.td.hpp"
#include "ir/ops/core/indexing/scatter.td.hpp"
#include "ir/ops/core/reductions/scan.td.hpp"
#include "ir/ops/experts/combine.td.hpp"
#include "ir/ops/experts/dispatch.td.hpp"
#include "ir/ops/experts/grouped_gemm.td.hpp"
#include "ir/ops/experts/patterns/router.hpp"
#include "ir/ops/experts/route.td.hpp"
#include "ir/patterns/evaluate.hpp"
#include "numerics/experts/routing.hpp"

namespace kernelc::ir {
namespace {

namespace arith = mlir::arith;
using mlir::Operation;
using mlir::Value;

constexpr int kPick = kFreeLabel;
constexpr int kMostCasts = 8;
constexpr size_t kMostUsers = 16;

// Casts among types that hold every count, and every expert's number.
Value without_casts(Value value) {
  const auto is_wide = [](Value each) { return tensor_type(each).getElementTypeBitWidth() >= 32; };
  for (int step = 0; step < kMostCasts; ++step) {
    value = without_reshapes(value);
    Operation* op = value.getDefiningOp();
    if (!mlir::isa_and_present<arith::TruncIOp, arith::SIToFPOp, arith::FPToSIOp>(op) || !is_wide(value)) break;
    value = op->getOperand(0);
  }
  return value;
}

bool is_vector(Value tensor) { return tensor_type(tensor).getRank() == 1; }

template <class Op>
bool is_of_rows(Op op) {
  return op && axis_from_start(op.getAxis(), op.getX()) == 0 && is_vector(op.getIndices());
}

// The sort whose result of this number the value is.
SortOp sort_giving(Value value, unsigned result) {
  auto sort = value.getDefiningOp<SortOp>();
  return sort && sort->getResult(result) == value && !sort.getDescending() && is_vector(value) ? sort : nullptr;
}

// What these indices sort. None of them is negative, so none counts from the end.
Value sorted_by(Value indices) {
  SortOp sort = sort_giving(without_casts(without_wrapping(without_casts(indices))), 1);
  return sort ? without_casts(sort.getX()) : nullptr;
}

// The kc.dispatch of these picks that comes before the op.
DispatchOp dispatch_of(Value picks, Operation* op) {
  if (!picks || !mlir::isa_and_present<TopKOp, RouteOp>(picks.getDefiningOp())) return nullptr;
  for (const auto [count, user] : llvm::enumerate(picks.getUsers())) {
    auto dispatch = mlir::dyn_cast<DispatchOp>(user);
    if (dispatch && !dispatch->use_empty() && dispatch.getExperts() == picks &&
        user->getBlock() == op->getBlock() && user->isBeforeInBlock(op))
      return dispatch;
    if (count == kMostUsers) break;
  }
  return nullptr;
}

// Whether the value is `expected(expert)` wherever the variable holds an expert's number.
template <class Expected>
bool is_for_each_expert(Value value, Value variable, DispatchOp dispatch, const Expected& expected) {
  return llvm::all_of(llvm::seq(dispatch.getNumExperts()), [&](int64_t expert) {
    return number_where(value, variable, expert) == static_cast<double>(expected(expert));
  });
}

// ---- kc.dispatch ----

void find_dispatch(Matcher& matcher, GatherOp gather) {
  if (!is_of_rows(gather) || gather.getX().getType().getRank() != 2 || !holds_narrow_floats(gather)) return;
  Operation* quotient = without_casts(without_wrapping(gather.getIndices())).getDefiningOp();
  if (!mlir::isa_and_present<arith::FloorDivSIOp, arith::DivSIOp, arith::DivUIOp>(quotient)) return;
  Value picks = sorted_by(quotient->getOperand(0));
  Operation* router = picks ? picks.getDefiningOp() : nullptr;
  if (!mlir::isa_and_present<TopKOp, RouteOp>(router) || picks != router->getResult(1)) return;
  auto best = mlir::dyn_cast<TopKOp>(router);
  const Shape shape = matcher.shape(picks);
  if (shape.size() != 2 || (best && axis_from_start(best.getAxis(), best.getX()) != 1)) return;
  const plan::Expression experts = matcher.shape(router->getOperand(0))[1];
  if (!is_constant(experts) || experts.integer < 1 || experts.integer > numerics::kMostExperts ||
      !matcher.holds_size(quotient->getOperand(1), shape[1]) ||
      !matcher.same_size(matcher.shape(gather.getX())[0], shape[0])) {
    return;
  }
  if (best) picks = find_router(matcher, best);
  const mlir::Type i32 = matcher.builder.getI32Type();
  auto dispatch = matcher.write<DispatchOp>(
      {gather.getType(), type_of_shape({whole(experts.integer + 1)}, i32), tensor_type(picks).clone(i32)},
      {gather.getX(), picks}, {{"num_experts", matcher.builder.getI64IntegerAttr(experts.integer)}});
  matcher.replace(gather, dispatch.getRows());
}

// What follows a first offset of 0.
Value ends_in(Value offsets) {
  if (auto pad = offsets.getDefiningOp<PadOp>()) {
    const bool adds_zero =
        pad.getMode() == PadMode::kConstant && (!pad.getValue() || number_in(pad.getValue()) == 0.0);
    return adds_zero && pad.getLow() == std::vector<int64_t>{1} && pad.getHigh() == std::vector<int64_t>{0}
               ? Value(pad.getX())
               : nullptr;
  }
  auto concat = offsets.getDefiningOp<mlir::tensor::ConcatOp>();
  if (!concat || concat.getInputs().size() != 2) return nullptr;
  const Value first = concat.getInputs()[0];
  return tensor_type(first).getShape() == llvm::ArrayRef<int64_t>{1} && number_in(first) == 0.0
             ? concat.getInputs()[1]
             : nullptr;
}

void find_offsets(Matcher& matcher, GroupedGemmOp product) {
  const Value ends = ends_in(without_casts(product.getOffsets()));
  auto scan = ends ? without_casts(ends).getDefiningOp<ScanOp>() : nullptr;
  if (!scan || scan.getKind() != ScanKind::kSum || scan.getExclusive() || scan.getReverse() || !is_vector(scan))
    return;
  auto counts = without_casts(scan.getX()).getDefiningOp<ScatterOp>();
  if (!is_of_rows(counts) || counts.getKind() != ScatterKind::kAdd || number_in(counts.getX()) != 0.0 ||
      counts.getType().getElementTypeBitWidth() < 32) {
    return;
  }
  // A histogram is the same in any order of the picks.
  const Value variable = variable_of(counts.getIndices());
  SortOp sort = sort_giving(without_casts(variable), 0);
  DispatchOp dispatch = dispatch_of(without_casts(sort ? sort.getX() : variable), product);
  if (dispatch && matcher.same_shape(matcher.shape(counts), {whole(dispatch.getNumExperts())}) &&
      is_for_each_expert(counts.getIndices(), variable, dispatch, std::identity()) &&
      is_for_each_expert(counts.getUpdates(), variable, dispatch, [](int64_t /*expert*/) { return 1; })) {
    auto copy = mlir::cast<GroupedGemmOp>(matcher.builder.clone(*product));
    copy.getOffsetsMutable().assign(dispatch.getOffsets());
    matcher.replace(product, copy);
  }
}

// ---- The bias of a kc.grouped_gemm ----

// The root is the sum, or its rounding to the product's type.
void find_bias(Matcher& matcher, Operation* root) {
  if (!holds_narrow_floats(root->getResult(0)) || tensor_type(root->getResult(0)).getRank() != 2) return;
  const Term result = matcher.term(root->getResult(0));
  in_either_order(matcher.made_by<arith::AddFOp>(result), [&](const Term& one, const Term& other) {
    const Term sums = matcher.source(one, Casts::kExact);
    auto product = sums.as<GroupedGemmOp>();
    if (!product || product.getBias() || sums.labels != result.labels ||
        product.getType().getElementType() != tensor_type(result.value).getElementType()) {
      return false;
    }
    const Term added = matcher.source(other, Casts::kExact);
    auto gather = added.as<GatherOp>();
    if (!is_of_rows(gather) || added.labels != result.labels || !holds_narrow_floats(gather)) return false;
    const Value variable = variable_of(gather.getIndices());
    SortOp sort = sort_giving(without_casts(variable), 0);
    auto dispatch = product.getOffsets().getDefiningOp<DispatchOp>();
    if (!sort || !dispatch || dispatch_of(without_casts(sort.getX()), root) != dispatch ||
        !matcher.same_shape(matcher.shape(gather.getX()),
                            {whole(dispatch.getNumExperts()), matcher.shape(product)[1]}) ||
        !is_for_each_expert(gather.getIndices(), variable, dispatch, std::identity()) ||
        !only_feeds(product, root)) {
      return false;
    }
    auto biased = mlir::cast<GroupedGemmOp>(matcher.builder.clone(*product));
    biased.getBiasMutable().assign(gather.getX());
    return matcher.replace(result.value, biased);
  });
}

// ---- kc.combine ----

struct Unsorted {
  Value rows;  // in the order of the sort
  Value picks;
};

// The picks whose sort these indices undo.
Value unsorted_by(Matcher& matcher, Value indices) {
  const Value inverse = without_casts(without_wrapping(indices));
  if (SortOp sort = sort_giving(inverse, 1)) return sorted_by(sort.getX());
  auto scatter = inverse.getDefiningOp<ScatterOp>();
  const bool inverts = is_of_rows(scatter) && scatter.getKind() == ScatterKind::kSet && is_vector(scatter) &&
                       matcher.same_shape(matcher.shape(scatter), matcher.shape(scatter.getIndices())) &&
                       matcher.same_shape(matcher.shape(scatter), matcher.shape(scatter.getUpdates())) &&
                       scatter.getType().getElementTypeBitWidth() >= 32 &&
                       without_casts(scatter.getUpdates()).getDefiningOp<IotaOp>() &&
                       is_vector(without_casts(scatter.getUpdates()));
  return inverts ? sorted_by(scatter.getIndices()) : nullptr;
}

Unsorted unsorted(Matcher& matcher, Value rows) {
  if (auto gather = rows.getDefiningOp<GatherOp>(); is_of_rows(gather))
    return {gather.getX(), unsorted_by(matcher, gather.getIndices())};
  auto scatter = rows.getDefiningOp<ScatterOp>();
  if (!is_of_rows(scatter) || scatter.getKind() != ScatterKind::kSet) return {};
  return {scatter.getUpdates(), sorted_by(scatter.getIndices())};
}

void find_combine(Matcher& matcher, ReduceOp sum) {
  if (sum.getType().getRank() < 2 || !holds_narrow_floats(sum)) return;
  const Term result = matcher.term(sum);
  const Term terms = matcher.reduced(result, ReduceKind::kSum, kPick);
  in_either_order(matcher.made_by<arith::MulFOp>(terms), [&](const Term& one, const Term& other) {
    const Term rows = matcher.source(one, Casts::kExact);
    const Value flat = without_reshapes(rows.value);
    const auto [sorted, picks] = unsorted(matcher, flat);
    DispatchOp dispatch = dispatch_of(picks, sum);
    if (!dispatch || !holds_narrow_floats(sorted)) return false;
    const Shape slots = matcher.shape(dispatch.getSlots());
    const Shape shape = matcher.shape(sum);
    const int token = result.labels.front();
    const int pick = terms.has(kPick) ? kPick : kUnit;
    const int feature = result.labels.back();
    const Term weights = matcher.source(other, Casts::kExact);
    const Shape whole_rows{product(slots), shape.back()};
    if (!result.is_along({token, feature}) || !rows.is_along({token, pick, feature}) ||
        (feature != kUnit && weights.has(feature)) || !holds_narrow_floats(weights.value) ||
        !matcher.same_size(shape.front(), slots[0]) || !matcher.same_shape(matcher.shape(flat), whole_rows) ||
        !matcher.same_shape(matcher.shape(sorted), whole_rows)) {
      return false;
    }
    const Value combined =
        matcher.make<CombineOp>(type_of_shape({slots[0], shape.back()}, sum.getType().getElementType()), sorted,
                                dispatch.getSlots(), matcher.arranged(weights, {token, pick}, slots));
    return matcher.replace(sum, matcher.arranged({combined, {token, feature}}, result.labels, shape));
  });
}

void find_layer(Matcher& matcher, Operation* op) {
  if (auto gather = mlir::dyn_cast<GatherOp>(op)) {
    find_dispatch(matcher, gather);
  } else if (auto product = mlir::dyn_cast<GroupedGemmOp>(op)) {
    find_offsets(matcher, product);
  } else if (mlir::isa<arith::AddFOp, arith::TruncFOp>(op)) {
    find_bias(matcher, op);
  } else if (auto sum = mlir::dyn_cast<ReduceOp>(op)) {
    find_combine(matcher, sum);
  } else if (auto dispatch = mlir::dyn_cast<DispatchOp>(op)) {
    auto best = dispatch.getExperts().getDefiningOp<TopKOp>();
    if (best && dispatch.getExperts() == best.getIndices())
      dispatch.getExpertsMutable().assign(find_router(matcher, best));
  }
}

const Registration<PatternRule> kLayers({find_layer});

}  // namespace
}  // namespace kernelc::ir
