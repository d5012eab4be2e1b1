#include "ir/patterns/matcher.hpp"

#include <llvm/ADT/SetVector.h>
#include <mlir/Dialect/Arith/IR/Arith.h>
#include <mlir/Dialect/Tensor/IR/Tensor.h>
#include <mlir/Dialect/Utils/IndexingUtils.h>
#include <mlir/IR/TypeUtilities.h>

#include "ir/ops/core/control/checks.td.hpp"
#include "ir/ops/core/views/broadcast.td.hpp"
#include "ir/ops/core/views/reshape.td.hpp"
#include "ir/ops/core/views/transpose.td.hpp"
#include "ir/patterns/evaluate.hpp"
#include "ir/transforms/passes.hpp"

namespace kernelc::ir {
namespace {

namespace arith = mlir::arith;
namespace tensor = mlir::tensor;
using mlir::Operation;
using mlir::Value;
using plan::Expression;

// How many ops one question looks at, before it gives up.
constexpr int kMostViews = 32;
constexpr int kMostCompared = 64;
constexpr size_t kMostPieces = 256;

Labels without_units(const Labels& labels) {
  return llvm::filter_to_vector<4>(labels, [](int label) { return label != kUnit; });
}

bool is_cast_among(Operation* op, Casts casts) {
  if (casts == Casts::kNone || op == nullptr) return false;
  if (mlir::isa<arith::ExtSIOp>(op)) return !mlir::getElementTypeOrSelf(op->getOperand(0)).isInteger(1);
  const bool is_allowed =
      mlir::isa<arith::ExtFOp>(op) || (casts == Casts::kRounding && mlir::isa<arith::TruncFOp>(op));
  return is_allowed && holds_narrow_floats(op->getOperand(0)) && holds_narrow_floats(op->getResult(0));
}

// Repeated ops are merged only later, so two values may be made in the same way and still be two.
bool are_equivalent(Value one, Value other, int& budget) {
  if (one == other) return true;
  const auto first = mlir::dyn_cast<mlir::OpResult>(one);
  const auto second = mlir::dyn_cast<mlir::OpResult>(other);
  if (!first || !second || first.getResultNumber() != second.getResultNumber() || --budget < 0) return false;
  if (first.getOwner()->getNumRegions() != 0 || !mlir::isMemoryEffectFree(first.getOwner())) return false;
  using Equivalence = mlir::OperationEquivalence;
  return Equivalence::isEquivalentTo(first.getOwner(), second.getOwner(), Equivalence::ignoreValueEquivalence,
                                     nullptr, Equivalence::IgnoreLocations) &&
         llvm::equal(first.getOwner()->getOperands(), second.getOwner()->getOperands(),
                     [&](Value left, Value right) { return are_equivalent(left, right, budget); });
}

}  // namespace

Term Term::operand(unsigned number) const {
  if (!value) return {};
  const Value given = value.getDefiningOp()->getOperand(number);
  return {given, is_tensor(given) ? labels : Labels()};
}

bool Term::is_along(const Labels& wanted) const { return value && without_units(labels) == without_units(wanted); }

Matcher::Matcher(mlir::func::FuncOp function, const PassOptions& options)
    : builder(function.getContext(), this),
      place(function.getLoc()),
      sizes(function),
      function_(function),
      options_(options) {}

void Matcher::start_at(Operation* op) {
  builder.setInsertionPoint(op);
  place = op->getLoc();
  written_.clear();
}

void Matcher::notifyOperationInserted(Operation* op, mlir::OpBuilder::InsertPoint /*previous*/) {
  written_.push_back(op);
  has_written_ = true;
}

// ---- Sizes ----

// The rules within a loop or a branch hold only if that runs, so they prove nothing.
void Matcher::read_size_rules() {
  EqualSizes& equal = equal_.emplace();
  function_.getBody().walk([&](Operation* op) {
    if (op->getParentOp() == function_ && mlir::isa<SizedOp>(op) && op->getNumRegions() == 0) {
      const SizeRules rules(op, sizes);
      for (const SizeRule& rule : rules.all()) {
        if (rule.relation == Relation::kEqual) equal.join(rule.left.value, rule.right.value);
      }
    }
    if (auto check = mlir::dyn_cast<RequireOp>(op);
        check && op->getParentOp() == function_ && check.getRelation() == "is")
      equal.join(sizes.of_integer(check.getLeft()), sizes.of_integer(check.getRight()));
    for (const Value result : llvm::make_filter_range(op->getResults(), is_tensor)) sizes.of(result);
  });
}

Shape Matcher::shape(Value tensor) {
  if (!equal_ && !tensor_type(tensor).hasStaticShape()) read_size_rules();
  return sizes.of(tensor);
}

Expression Matcher::leader(const Expression& size) {
  if (!equal_ || is_constant(size)) return size;
  Expression first = equal_->leader(size);
  if (first.kind != Expression::Kind::kMultiply || plan::is_large(first)) return first;
  Shape factors;
  for (Shape pending{first}; !pending.empty();) {
    const Expression next = pending.back();
    pending.pop_back();
    if (next.kind == Expression::Kind::kMultiply) {
      pending.insert(pending.end(), {next.left(), next.right()});
    } else {
      factors.push_back(equal_->leader(next));
    }
  }
  return equal_->leader(product(factors));
}

bool Matcher::same_size(const Expression& one, const Expression& other) {
  return one == other || leader(one) == leader(other);
}

bool Matcher::same_shape(const Shape& one, const Shape& other) {
  return llvm::equal(one, other, [&](const auto& left, const auto& right) { return same_size(left, right); });
}

bool Matcher::holds_size(Value value, const Expression& size) {
  if (const std::optional<double> number = number_in(value))
    return is_constant(leader(size)) && *number == static_cast<double>(leader(size).integer);
  for (int step = 0; step < kMostViews && !value.getType().isIndex(); ++step) {
    Operation* op = value.getDefiningOp();
    const bool is_wide = op != nullptr && mlir::getElementTypeOrSelf(value).isIntOrFloat() &&
                         mlir::getElementTypeOrSelf(value).getIntOrFloatBitWidth() >= 32;
    if (!repeats_operand(op) && !(is_wide && mlir::isa<arith::SIToFPOp, arith::IndexCastOp, arith::TruncFOp>(op)))
      return false;
    value = op->getOperand(0);
  }
  return value.getType().isIndex() && same_size(sizes.of_integer(value), size);
}

// ---- Matching ----

Term Matcher::term(Value tensor) {
  Term labelled{tensor};
  for (const Expression& size : shape(tensor))
    labelled.labels.push_back(same_size(size, whole(1)) ? kUnit : static_cast<int>(labelled.labels.size()));
  return labelled;
}

Term Matcher::broadcast_source(Value x, const Shape& to, const Labels& labels) {
  if (!is_tensor(x)) return {x};
  Term repeated = term(x);
  const Shape from = shape(x);
  const size_t added = to.size() - from.size();
  for (int& label : repeated.labels) {
    if (label == kUnit) continue;
    if (!same_size(from[label], to[added + label])) return {};
    label = labels[added + label];
  }
  return repeated;
}

Term Matcher::behind_reshape(const Term& reshaped, Value x) {
  Term before = term(x);
  const Shape from = shape(x);
  const Shape to = shape(reshaped.value);
  const Labels axes = without_units(term(reshaped.value).labels);
  if (axes.size() != without_units(before.labels).size()) return {};
  const int* axis = axes.begin();
  for (int& label : before.labels) {
    if (label == kUnit) continue;
    if (!same_size(from[label], to[*axis])) return {};
    label = reshaped.labels[*axis++];
  }
  return before;
}

Term Matcher::source(Term term, Casts casts) {
  for (int step = 0; term && step < kMostViews; ++step) {
    Operation* op = term.value.getDefiningOp();
    Term behind;
    if (term.as<tensor::CastOp>() || is_cast_among(op, casts)) {
      behind = term.operand(0);
    } else if (mlir::isa_and_present<BroadcastOp, BroadcastToOp>(op) && is_tensor(op->getOperand(0))) {
      behind = broadcast_source(op->getOperand(0), shape(term.value), term.labels);
    } else if (mlir::isa_and_present<ReshapeOp, ReshapeToOp>(op)) {
      behind = behind_reshape(term, op->getOperand(0));
    } else if (auto transpose = term.as<TransposeOp>()) {
      behind = {transpose.getX(), mlir::applyPermutation(llvm::ArrayRef(term.labels),
                                                         mlir::invertPermutationVector(transpose.axes()))};
    }
    if (!behind) break;
    term = behind;
  }
  return term;
}

Term Matcher::reduced(const Term& result, ReduceKind kind, int label, Casts casts) {
  const Term found = source(result, casts);
  auto reduce = found.as<ReduceOp>();
  if (!reduce || reduce.getKind() != kind || reduce.getAccuracy() || !holds_narrow_floats(reduce)) return {};
  const std::vector<int64_t> axes = reduce.reduced_axes();
  Term terms = term(reduce.getX());
  const int* kept = found.labels.begin();
  for (auto [axis, own] : llvm::enumerate(terms.labels)) {
    if (!llvm::is_contained(axes, static_cast<int64_t>(axis))) {
      own = *kept++;
      continue;
    }
    if (own != kUnit) own = label;
    if (reduce.getKeepDims()) ++kept;
  }
  return label != kUnit && llvm::count(terms.labels, label) > 1 ? Term() : terms;
}

bool Matcher::same(const Term& one, const Term& other) {
  const Term first = source(one, Casts::kExact);
  const Term second = source(other, Casts::kExact);
  int budget = kMostCompared;
  return first && second && first.labels == second.labels && are_equivalent(first.value, second.value, budget);
}

// ---- Rewriting ----

Value Matcher::filled(double number, mlir::Type element, const Shape& shape) {
  const mlir::Attribute one = builder.getFloatAttr(element, number);
  const Value x = make<arith::ConstantOp>(mlir::DenseElementsAttr::get(type_of_shape({}, element), one));
  return arranged({x}, Labels(shape.size(), kUnit), shape);
}

Value Matcher::arranged(const Term& term, const Labels& labels, const Shape& wanted) {
  Value x = term.value;
  const mlir::Type element = tensor_type(x).getElementType();
  const auto place_of = [&](int label) { return llvm::find(labels, label) - labels.begin(); };
  if (!llvm::is_sorted(llvm::map_to_vector(without_units(term.labels), place_of))) {
    auto order = llvm::to_vector(llvm::seq(tensor_type(x).getRank()));
    llvm::stable_sort(order,
                      [&](int64_t a, int64_t b) { return place_of(term.labels[a]) < place_of(term.labels[b]); });
    x = make<TransposeOp>(tensor_type(x).clone(mlir::applyPermutation(tensor_type(x).getShape(), order)), x,
                          builder.getI64ArrayAttr(order));
  }
  Shape own;
  for (const auto [label, size] : llvm::zip_equal(labels, wanted))
    own.push_back(label != kUnit && term.has(label) ? size : whole(1));
  const mlir::RankedTensorType type = type_of_shape(wanted, element);
  const bool is_broadcast = !same_shape(own, wanted);
  if (!same_shape(shape(x), own) && !(is_broadcast && term.labels.empty())) {
    const mlir::RankedTensorType reshaped = type_of_shape(own, element);
    x = make<ReshapeOp>(reshaped, x, sizes.values_for(reshaped, own));
  }
  if (is_broadcast) return make<BroadcastOp>(type, x, sizes.values_for(type, wanted));
  return x.getType() == type ? x : make<tensor::CastOp>(type, x).getResult();
}

bool Matcher::replace(Value old, Value replacement) {
  if (llvm::any_of(written_, [&](Operation* op) { return is_source_op(op) && !options_.plugin_has(op); }))
    return false;
  if (replacement.getType() != old.getType()) replacement = make<tensor::CastOp>(old.getType(), replacement);
  old.replaceAllUsesWith(replacement);
  return true;
}

// ---- Without labels ----

mlir::RankedTensorType type_of_shape(const Shape& shape, mlir::Type element) {
  const auto declared = [](const Expression& size) {
    return is_constant(size) ? size.integer : mlir::ShapedType::kDynamic;
  };
  return mlir::RankedTensorType::get(llvm::map_to_vector(shape, declared), element);
}

bool holds_narrow_floats(Value tensor) {
  return is_tensor(tensor) &&
         mlir::isa<mlir::Float32Type, mlir::Float16Type, mlir::BFloat16Type>(tensor_type(tensor).getElementType());
}

bool reads_only_shape(mlir::OpOperand& use) {
  Operation* user = use.getOwner();
  if (mlir::isa<tensor::DimOp>(user)) return use.getOperandNumber() == 0;
  return mlir::isa<BroadcastOp>(user) && use.getOperandNumber() == 1 && is_tensor(use.get());
}

bool only_feeds(Operation* op, Operation* root) {
  llvm::SetVector<Operation*> reached;
  reached.insert(op);
  // NOLINTNEXTLINE(modernize-loop-convert): following a use adds to the set.
  for (size_t next = 0; next < reached.size(); ++next) {
    Operation* piece = reached[next];
    if (piece == root) continue;
    if (piece->getBlock() != root->getBlock() || piece->getNumResults() == 0) return false;
    for (mlir::OpOperand& use : piece->getUses()) {
      if (!reads_only_shape(use)) reached.insert(use.getOwner());
      if (reached.size() > kMostPieces) return false;
    }
  }
  return true;
}

Value without_reshapes(Value value) {
  for (int step = 0; step < kMostViews; ++step) {
    Operation* op = value.getDefiningOp();
    if (!mlir::isa_and_present<ReshapeOp, ReshapeToOp, tensor::CastOp>(op) && !is_cast_among(op, Casts::kExact))
      break;
    value = op->getOperand(0);
  }
  return value;
}

Value without_wrapping(Value indices) {
  auto select = indices.getDefiningOp<arith::SelectOp>();
  auto test = select ? select.getCondition().getDefiningOp<arith::CmpIOp>() : nullptr;
  const bool is_wrapping = test && test.getPredicate() == arith::CmpIPredicate::slt &&
                           number_in(test.getRhs()) == 0.0 && test.getLhs() == select.getFalseValue();
  return is_wrapping ? select.getFalseValue() : indices;
}

}  // namespace kernelc::ir
