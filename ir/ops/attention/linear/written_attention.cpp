#include "ir/ops/attention/linear/written_attention.hpp"

#include <llvm/ADT/SetVector.h>
#include <mlir/Dialect/Arith/IR/Arith.h>
#include <mlir/Dialect/Tensor/IR/Tensor.h>
#include <mlir/Dialect/Utils/StaticValueUtils.h>

#include "ir/ops/attention/head_views.hpp"
#include "ir/ops/attention/scores_formula.hpp"
#include "ir/ops/core/reductions/softmax.td.hpp"

namespace kernelc::ir {
namespace {

namespace arith = mlir::arith;
namespace tensor = mlir::tensor;
using mlir::Operation;
using mlir::Value;

// How many ops may work on the scores.
constexpr size_t kMostWork = 96;

bool is_plain_product(GemmOp op) {
  return holds_narrow_floats(op.getA()) && holds_narrow_floats(op.getResult()) &&
         op.getTriangle() == Triangle::kFull;
}

// Views between the ops keep the order of the scores, so rows of one length are the same rows.
bool have_same_rows(Matcher& matcher, Value one, Value other) {
  return matcher.same_size(matcher.shape(one).back(), matcher.shape(other).back());
}

// What lies behind views that keep the order, and casts among f32, f16 and bf16: with `may_round`, those that round
// too.
Value values_behind(Matcher& matcher, Value x, bool may_round) {
  for (Operation* op = x.getDefiningOp();; op = x.getDefiningOp()) {
    const bool is_cast =
        mlir::isa_and_present<arith::ExtFOp>(op) || (may_round && mlir::isa_and_present<arith::TruncFOp>(op));
    if (!(is_cast && holds_narrow_floats(op->getOperand(0))) && !keeps_order(matcher, op)) return x;
    x = op->getOperand(0);
  }
}

// What the softmax takes, or x where that is x less the maximum of each of its rows.
Value without_shift(Matcher& matcher, SoftmaxOp softmax) {
  const Value value = values_behind(matcher, softmax.getX(), false);
  if (!value.getDefiningOp<arith::SubFOp>() || tensor_type(value).getRank() == 0 ||
      !have_same_rows(matcher, value, softmax))
    return value;
  const Term shifted = matcher.term(value);
  const Term terms = matcher.reduced(shifted.operand(1), ReduceKind::kMax, shifted.labels.back());
  return matcher.same(terms, shifted.operand(0)) ? values_behind(matcher, shifted.operand(0).value, false) : value;
}

// The softmax of [scores, sinks], less its last column.
bool find_sinks(Matcher& matcher, SoftmaxOp softmax, tensor::ExtractSliceOp weights, WrittenAttention& found) {
  auto joined = without_shift(matcher, softmax).getDefiningOp<tensor::ConcatOp>();
  if (!joined || joined.getDim() != 3 || joined.getRank() != 4 || joined.getInputs().size() != 2) return false;
  found.scores = joined.getInputs()[0];
  found.range = matcher.shape(found.scores);
  const Value column = joined.getInputs()[1];
  found.sinks = matcher.source(matcher.term(column), Casts::kExact);
  return have_same_rows(matcher, joined, softmax) && tensor_type(column).getDimSize(3) == 1 &&
         (found.sinks.is_along({1}) || found.sinks.is_along({})) &&
         mlir::areAllConstantIntValue(weights.getMixedOffsets(), 0) &&
         mlir::areAllConstantIntValue(weights.getMixedStrides(), 1) &&
         matcher.same_shape(matcher.shape(weights.getSource()), matcher.shape(joined)) &&
         matcher.same_shape(matcher.shape(weights), found.range);
}

class WorkFinder {
 public:
  WorkFinder(Matcher& matcher, WrittenAttention& found)
      : matcher_(matcher), found_(found), formula_(found.second) {}

  // The work may add up several products, and the others are then loaded.
  bool find_first_product() {
    llvm::SetVector<Value> earlier;
    earlier.insert(found_.scores);
    for (size_t next = 0; next < earlier.size() && next < 4 * kMostWork; ++next) {
      Operation* op = earlier[next].getDefiningOp();
      if (auto product = mlir::dyn_cast_if_present<GemmOp>(op)) {
        if (is_plain_product(product) && product->getBlock() == found_.second->getBlock() && follow(product))
          return true;
      } else if (formula_.can_spell(op)) {
        earlier.insert_range(op->getOperands());
      } else if (keeps_order(matcher_, op)) {
        earlier.insert(op->getOperand(0));
      }
    }
    return false;
  }

 private:
  bool follow(GemmOp product) {
    llvm::SetVector<Operation*> work;
    work.insert(product);
    // NOLINTNEXTLINE(modernize-loop-convert): following a use adds to the work.
    for (size_t next = 0; next < work.size(); ++next) {
      for (mlir::OpOperand& use : work[next]->getUses()) {
        if (use.get() == found_.scores || reads_only_shape(use)) continue;
        Operation* user = use.getOwner();
        if (user->getBlock() != product->getBlock() || work.size() > kMostWork ||
            !(formula_.can_spell(user) || keeps_order(matcher_, user)))
          return false;
        work.insert(user);
      }
    }
    found_.first = product;
    found_.work.assign(work.begin() + 1, work.end());
    llvm::sort(found_.work, [](Operation* one, Operation* other) { return one->isBeforeInBlock(other); });
    return true;
  }

  Matcher& matcher_;
  WrittenAttention& found_;
  ScoresFormula formula_;
};

// The shape with the most axes, since splitting an axis of what the work loads is always a view.
Shape range_of(Matcher& matcher, const WrittenAttention& found, SoftmaxOp softmax) {
  Shape range = matcher.shape(softmax.getX());
  for (Operation* op : found.work) {
    if (!keeps_order(matcher, op) && tensor_type(op->getResult(0)).getRank() > std::ssize(range) &&
        have_same_rows(matcher, op->getResult(0), softmax))
      range = matcher.shape(op->getResult(0));
  }
  if (range.size() == 3) range.insert(range.begin() + 1, whole(1));
  if (range.size() < 4) range.insert(range.begin(), 4 - range.size(), whole(1));
  return range;
}

}  // namespace

std::optional<WrittenAttention> WrittenAttention::ending_in(Matcher& matcher, GemmOp op) {
  if (!is_plain_product(op) || op.getTransA() || op.getC() || op.getAlpha() != 1) return std::nullopt;
  Value weights = values_behind(matcher, op.getA(), true);
  auto slice = weights.getDefiningOp<tensor::ExtractSliceOp>();
  if (slice) weights = values_behind(matcher, slice.getSource(), true);
  auto softmax = weights.getDefiningOp<SoftmaxOp>();
  if (!softmax || !holds_narrow_floats(softmax.getX()) || !holds_narrow_floats(weights)) return std::nullopt;

  WrittenAttention found{.second = op, .scores = values_behind(matcher, softmax.getX(), false)};
  if (slice && !find_sinks(matcher, softmax, slice, found)) return std::nullopt;
  if (!WorkFinder(matcher, found).find_first_product() || !only_feeds(found.first, op)) return std::nullopt;
  if (!slice) found.range = range_of(matcher, found, softmax);
  const auto has_keys = [&](Value x) { return matcher.same_size(matcher.shape(x).back(), found.range.back()); };
  return has_keys(found.first) && has_keys(op.getA()) ? std::optional(found) : std::nullopt;
}

}  // namespace kernelc::ir
