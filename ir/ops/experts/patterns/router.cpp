// The patterns of a router that is written in pieces:
//
//     %p = kc.softmax %logits
//     %best, %experts = kc.top_k %p {k = 2}
//     %weights = arith.divf %best, (kc.broadcast (kc.reduce %best {kind = "sum"}))
//
// becomes
//
//     %weights, %experts = kc.route %logits {top_k = 2}
//
// So do the same without the division, the softmax of the best logits, and sigmoids with a bias and groups.
#include "ir/ops/experts/patterns/router.hpp"

#include <llvm/ADT/SetVector.h>
#include <mlir/Dialect/Arith/IR/Arith.h>
#include <mlir/Dialect/Math/IR/Math.h>
#include <mlir/IR/TypeUtilities.h>

#include <cmath>

#include "ir/dialect/axis.hpp"
#include "ir/fusion/element_ops.hpp"
#include "ir/ops/core/indexing/gather.td.hpp"
#include "ir/ops/core/indexing/scatter.td.hpp"
#include "ir/ops/core/reductions/softmax.td.hpp"
#include "ir/ops/experts/route.td.hpp"
#include "ir/patterns/evaluate.hpp"
#include "ir/transforms/pieces.hpp"
#include "numerics/experts/routing.hpp"

namespace kernelc::ir {
namespace {

namespace arith = mlir::arith;
using mlir::Operation;
using mlir::Value;

constexpr size_t kMostPieces = 64;
constexpr int kMember = kFreeLabel;  // the label of the experts within a group

bool may_be_piece(Operation* op) {
  return is_element_op(op) || repeats_operand(op) || mlir::isa<ReduceOp, SoftmaxOp, GatherElementsOp>(op);
}

bool takes_greatest_of_rows(TopKOp op) {
  return op && op.getLargest() && op.getK() &&
         axis_from_start(op.getAxis(), op.getX()) == op.getX().getType().getRank() - 1;
}

// What a kc.route is told about the weights.
struct Weighting {
  bool normalize = false;
  double eps = 0;
  double scale = 1;
};

// A router that is rounded to 16 bits on the way to its picks has ties that kc.route would not see. So up to the
// picks, this looks only through exact casts.
class RouterFinder {
 public:
  RouterFinder(Matcher& matcher, TopKOp best)
      : matcher_(matcher), best_(best), ranked_(matcher.term(best.getX())), shape_(matcher.shape(best.getX())) {}

  Value rewrite() {
    if (!find_scores()) return best_.getIndices();
    // The last of the values that kc.route can give leaves the least work to other ops.
    Value weights;
    Weighting weighting;
    for (Operation* op : followers()) {
      const Term candidate = matcher_.term(op->getResult(0));
      if (!holds_narrow_floats(candidate.value) || candidate.labels != matcher_.term(best_.getValues()).labels)
        continue;
      const std::optional<Weighting> found = weighting_of(candidate);
      if (!found || !is_all_that_is_read(op)) continue;
      weights = candidate.value;
      weighting = *found;
    }
    return weights ? write_route(weights, weighting) : best_.getIndices();
  }

 private:
  Term exact(const Term& term) { return matcher_.source(term, Casts::kExact); }
  static bool is_f32(const Term& term) { return term && mlir::getElementTypeOrSelf(term.value).isF32(); }

  // ---- The picks ----

  Term under_sigmoid(const Term& term) {
    const Term quotient = matcher_.made_by<arith::DivFOp>(term, Casts::kNone);
    if (!is_f32(quotient) || number_in(quotient.operand(0).value) != 1.0) return {};
    const Term sum = matcher_.made_by<arith::AddFOp>(quotient.operand(1), Casts::kNone);
    return in_either_order(sum, [&](const Term& power, const Term& one) {
      const Term exponent = matcher_.made_by<mlir::math::ExpOp>(power, Casts::kNone).operand(0);
      const Term x = matcher_.made_by<arith::NegFOp>(exponent, Casts::kExact).operand(0);
      return x && number_in(one.value) == 1.0 ? exact(x) : Term();
    });
  }

  bool find_sigmoids(const Term& choice) {
    logits_ = under_sigmoid(choice);
    if (logits_) return true;
    const Term sum = matcher_.made_by<arith::AddFOp>(choice, Casts::kNone);
    return in_either_order(sum, [&](const Term& sigmoids, const Term& bias) {
      logits_ = under_sigmoid(sigmoids);
      bias_ = exact(bias);
      return logits_ && bias_.is_along({ranked_.labels[1]}) && holds_narrow_floats(bias_.value);
    });
  }

  // Whether the term is [tokens, groups, the experts of a group].
  bool is_cut_into_groups(const Term& term) {
    if (!term.is_along({ranked_.labels[0], 1, kMember})) return false;
    return matcher_.same_shape(matcher_.shape(term.value),
                               {shape_[0], whole(groups_), whole(shape_[1].integer / groups_)});
  }

  // `select` gives minus infinity to the experts of all but the best groups, and leaves the others their scores.
  bool find_groups(const Term& select, unsigned kept_side) {
    const Value condition = select.operand(0).value;
    if (!is_tensor(condition) || select.labels != ranked_.labels) return false;
    const Value spread = variable_of(condition);
    const double keeps = kept_side == 1 ? 1 : 0;
    if (number_where(condition, spread, 1) != keeps || number_where(condition, spread, 0) != 1 - keeps)
      return false;
    const Value repeated = without_reshapes(spread);
    const Term marks = matcher_.source(matcher_.term(repeated), Casts::kExact);
    auto scatter = marks.as<ScatterElementsOp>();
    if (!scatter || scatter.getKind() != ScatterKind::kSet || scatter.getX().getType().getRank() != 2 ||
        axis_from_start(scatter.getAxis(), scatter.getX()) != 1 || number_in(scatter.getX()) != 0.0 ||
        number_in(scatter.getUpdates()) != 1.0 || !is_constant(matcher_.shape(scatter)[1])) {
      return false;
    }
    auto winners = scatter.getIndices().getDefiningOp<TopKOp>();
    if (!takes_greatest_of_rows(winners) || scatter.getIndices() != winners.getIndices() ||
        !matcher_.same_shape(matcher_.shape(winners.getX()), matcher_.shape(scatter))) {
      return false;
    }
    groups_ = matcher_.shape(scatter)[1].integer;
    top_groups_ = winners.getK().value_or(0);
    if (top_groups_ == groups_ && groups_ > 0) {
      groups_ = top_groups_ = 1;
      return true;
    }
    return top_groups_ > 0 && groups_ <= numerics::kMostRouterGroups && shape_[1].integer % groups_ == 0 &&
           best_.getK() <= shape_[1].integer / groups_ * top_groups_ && tensor_type(repeated).getRank() == 3 &&
           is_cut_into_groups({repeated, {ranked_.labels[0], 1, kMember}}) &&
           marks.is_along({ranked_.labels[0], 1}) && scores_groups(winners.getX(), select.operand(kept_side));
  }

  // Whether a group counts its best two with a bias, and else its best, as in kc.route.
  bool scores_groups(Value scores, const Term& choice) {
    const Term sums = matcher_.term(scores);
    Term members = matcher_.reduced(sums, bias_ ? ReduceKind::kSum : ReduceKind::kMax, kMember, Casts::kNone);
    members = matcher_.source(members, Casts::kNone);
    if (bias_) {
      auto two = members.as<TopKOp>();
      if (!takes_greatest_of_rows(two) || two.getK() != 2 || members.labels.back() != kMember) return false;
      members.value = two.getX();
    }
    if (!is_f32(sums) || !is_cut_into_groups(members)) return false;
    const Value flat = without_reshapes(members.value);
    return matcher_.same_shape(matcher_.shape(flat), shape_) && matcher_.same({flat, ranked_.labels}, choice);
  }

  bool find_scores() {
    if (!holds_narrow_floats(best_.getX()) || ranked_.labels[1] == kUnit) return false;
    if (const Term select = matcher_.made_by<arith::SelectOp>(ranked_, Casts::kNone)) {
      const unsigned kept_side = number_in(select.operand(1).value) == -INFINITY ? 2 : 1;
      is_sigmoid_ = number_in(select.operand(3 - kept_side).value) == -INFINITY &&
                    find_sigmoids(select.operand(kept_side)) && find_groups(select, kept_side);
    } else {
      is_sigmoid_ = find_sigmoids(ranked_);
    }
    if (!is_sigmoid_) {
      bias_ = {};
      groups_ = top_groups_ = 1;
      const Term softmax = matcher_.made_by<SoftmaxOp>(ranked_, Casts::kNone);
      ranks_softmax_ = is_f32(softmax) && softmax.labels.back() == ranked_.labels[1];
      logits_ = exact(ranks_softmax_ ? softmax.operand(0) : ranked_);
    }
    return holds_narrow_floats(logits_.value) && !is_masked(logits_);
  }

  // A token whose experts are all masked would get zeros from kc.route, and may get NaN from the pieces.
  bool is_masked(const Term& logits) {
    const Term select = matcher_.made_by<arith::SelectOp>(logits);
    return number_in(select.operand(1).value) == -INFINITY || number_in(select.operand(2).value) == -INFINITY;
  }

  // ---- The weights ----

  // The ops that work on what the kc.top_k gives, in their order, from itself on.
  std::vector<Operation*> followers() {
    llvm::SetVector<Operation*> reached;
    reached.insert(best_);
    for (size_t next = 0; next < reached.size() && reached.size() < kMostPieces; ++next) {
      for (Operation* user : reached[next]->getUsers()) {
        if (may_be_piece(user) && user->getBlock() == best_->getBlock()) reached.insert(user);
      }
    }
    std::vector<Operation*> ops(reached.begin(), reached.end());
    std::ranges::sort(ops, [](Operation* one, Operation* other) { return one->isBeforeInBlock(other); });
    return ops;
  }

  bool is_picked(const Term& term, Value result) {
    const Term found = exact(term);
    return found.value == result && found.labels == matcher_.term(result).labels;
  }

  // Whether the term holds the probabilities or the sigmoids of the picks.
  bool holds_shares(const Term& term) {
    if (is_picked(term, best_.getValues())) return ranks_softmax_ || (is_sigmoid_ && !bias_);
    const Term found = exact(term);
    auto gather = found.as<GatherElementsOp>();
    if (!gather || found.labels.size() != 2 || axis_from_start(gather.getAxis(), gather.getX()) != 1 ||
        !is_picked(found.operand(1), best_.getIndices()) ||
        !matcher_.same_shape(matcher_.shape(gather.getX()), shape_)) {
      return false;
    }
    const Term scores{gather.getX(), ranked_.labels};
    return is_sigmoid_ ? matcher_.same(under_sigmoid(scores), logits_)
                       : ranks_softmax_ && matcher_.same(scores, ranked_);
  }

  std::optional<Weighting> normalized(const Term& term) {
    if (const Term softmax = matcher_.made_by<SoftmaxOp>(term, Casts::kNone)) {
      const bool is_of_logits = !is_sigmoid_ && !ranks_softmax_ && softmax.labels == term.labels &&
                                is_picked(softmax.operand(0), best_.getValues());
      return is_of_logits ? std::optional(Weighting{true}) : std::nullopt;
    }
    const Term quotient = matcher_.made_by<arith::DivFOp>(term, Casts::kNone);
    if (!quotient || !holds_shares(quotient.operand(0))) return std::nullopt;
    const auto is_total = [&](const Term& total) {
      return holds_shares(matcher_.reduced(total, ReduceKind::kSum, 1, Casts::kNone));
    };
    if (is_total(quotient.operand(1))) return Weighting{true};
    const Term sum = is_sigmoid_ ? matcher_.made_by<arith::AddFOp>(quotient.operand(1), Casts::kNone) : Term();
    return in_either_order(sum, [&](const Term& total, const Term& added) {
      const double eps = number_in(added.value).value_or(-1);
      return eps >= 0 && std::isfinite(eps) && is_total(total) ? std::optional(Weighting{true, eps}) : std::nullopt;
    });
  }

  std::optional<Weighting> unscaled(const Term& term) {
    return holds_shares(term) ? Weighting() : normalized(term);
  }

  std::optional<Weighting> weighting_of(const Term& term) {
    if (const std::optional<Weighting> found = unscaled(term)) return found;
    const Term product = is_f32(term) ? matcher_.made_by<arith::MulFOp>(term, Casts::kNone) : Term();
    return in_either_order(product, [&](const Term& weights, const Term& factor) {
      std::optional<Weighting> found = unscaled(weights);
      if (found) found->scale = number_in(factor.value).value_or(NAN);
      return found && std::isfinite(found->scale) ? found : std::nullopt;
    });
  }

  bool is_all_that_is_read(Operation* weights) {
    return weights == best_ || llvm::all_of(best_.getValues().getUses(), [&](mlir::OpOperand& use) {
             return reads_only_shape(use) || only_feeds(use.getOwner(), weights);
           });
  }

  Value write_route(Value weights, const Weighting& weighting) {
    mlir::OpBuilder& builder = matcher_.builder;
    const mlir::OpBuilder::InsertionGuard outer_place(builder);
    builder.setInsertionPoint(best_);
    llvm::SmallVector<Value> operands{matcher_.arranged(logits_, ranked_.labels, shape_)};
    if (bias_) operands.push_back(matcher_.arranged(bias_, {ranked_.labels[1]}, {shape_[1]}));
    mlir::RankedTensorType type = best_.getValues().getType();
    auto route = RouteOp::create(
        builder, best_.getLoc(),
        mlir::TypeRange{type.clone(builder.getF32Type()), type.clone(builder.getI32Type())}, operands,
        llvm::ArrayRef<mlir::NamedAttribute>{{"top_k", best_.getKAttr()},
                                             {"score", builder.getStringAttr(is_sigmoid_ ? "sigmoid" : "softmax")},
                                             {"groups", builder.getI64IntegerAttr(groups_)},
                                             {"top_groups", builder.getI64IntegerAttr(top_groups_)},
                                             {"scale", builder.getF64FloatAttr(weighting.scale)},
                                             {"normalize", builder.getBoolAttr(weighting.normalize)},
                                             {"eps", builder.getF64FloatAttr(weighting.eps)}});
    Pieces pieces(builder, best_);
    const Value rounded = pieces.converted(route.getWeights(), tensor_type(weights).getElementType());
    const mlir::RankedTensorType declared = best_.getIndices().getType();
    const Value picks =
        declared.getElementType().isInteger(32)
            ? Value(route.getExperts())
            : pieces.make<arith::ExtSIOp>(type.clone(declared.getElementType()), route.getExperts());
    if (!matcher_.replace(weights, rounded) || !matcher_.replace(best_.getIndices(), picks))
      return best_.getIndices();
    return route.getExperts();
  }

  Matcher& matcher_;
  TopKOp best_;
  Term ranked_;
  Shape shape_;
  Term logits_;
  Term bias_;
  bool is_sigmoid_ = false;
  bool ranks_softmax_ = false;  // and not the logits themselves
  int64_t groups_ = 1;
  int64_t top_groups_ = 1;
};

}  // namespace

Value find_router(Matcher& matcher, TopKOp best) {
  const bool fits = takes_greatest_of_rows(best) && best.getX().getType().getRank() == 2 && best.getK() >= 1 &&
                    best.getK() <= numerics::kMostPicks && is_constant(matcher.shape(best.getX())[1]) &&
                    matcher.shape(best.getX())[1].integer <= numerics::kMostExperts;
  return fits ? RouterFinder(matcher, best).rewrite() : Value(best.getIndices());
}

}  // namespace kernelc::ir
