// Replaces a product, element-wise work, a softmax and a second product by an attention, which stores no scores:
//
//     %s = kc.gemm %q, %k {trans_b = true}
//     %capped = math.tanh %s
//     %biased = arith.addf %capped, %bias
//     %p = kc.softmax %biased
//     %out = kc.gemm %p, %v
//
// becomes
//
//     %out = kcl.fused_attention %q, %k, %v, %bias {scale = 1, scores = "in f32 0; tanh f32 %0; yield f32 %1",
//                                                   with = ["bias"]}
//
// For such an attention and for a kc.attention alike, a bias of 0 and minus infinity becomes a mask, and keys and
// values that are repeated for several heads are read where they lie.
#include <llvm/ADT/SetVector.h>
#include <mlir/Dialect/Arith/IR/Arith.h>
#include <mlir/Dialect/Math/IR/Math.h>
#include <mlir/Dialect/Tensor/IR/Tensor.h>
#include <mlir/IR/IRMapping.h>

#include <cmath>

#include "ir/dialect/attributes.hpp"
#include "ir/dialect/signature.hpp"
#include "ir/fusion/element_ops.hpp"
#include "ir/interfaces/cost_text.hpp"
#include "ir/interfaces/views.hpp"
#include "ir/ops/attention/head_views.hpp"
#include "ir/ops/attention/linear/written_attention.hpp"
#include "ir/ops/attention/optional_operands.hpp"
#include "ir/ops/attention/scores_formula.hpp"
#include "ir/ops/core/control/select.td.hpp"
#include "ir/ops/core/reductions/softmax.td.hpp"
#include "ir/ops/core/views/reshape.td.hpp"
#include "ir/transforms/passes.hpp"
#include "ir/transforms/pieces.hpp"

namespace kernelc::ir {
namespace {

namespace arith = mlir::arith;
using mlir::Operation;
using mlir::Value;
using plan::Expression;

// A factor that can be applied earlier or later than it was written, with no fear of overflow.
bool is_tame(std::optional<double> factor) { return factor >= 0x1p-24 && factor <= 0x1p24; }

// x is `value` times `factor`, element for element in row-major order.
struct Multiple {
  // With `through_casts`, it looks through roundings among f32, f16 and bf16 too.
  Multiple(Matcher& matcher, Value x, bool through_casts) : value(flat_source(matcher, x)) {
    for (Operation* op = value.getDefiningOp(); op != nullptr; op = value.getDefiningOp()) {
      const bool multiplies = mlir::isa<arith::MulFOp>(op);
      const int number = multiplies && uniform_float(op->getOperand(0)) ? 0 : 1;
      if (multiplies || mlir::isa<arith::DivFOp>(op)) {
        const double given = uniform_float(op->getOperand(number)).value_or(0);
        const double both = multiplies ? factor * given : factor / given;
        if (!is_tame(given) || !is_tame(both)) return;
        factor = both;
      } else if (!through_casts || !mlir::isa<arith::ExtFOp, arith::TruncFOp>(op) ||
                 !holds_narrow_floats(op->getOperand(0))) {
        return;
      }
      value = flat_source(matcher, op->getOperand(1 - number));
    }
  }

  Value value;
  double factor = 1;
};

// Whether no element is read by way of this use. The search for operands leaves views that nothing came to need.
bool is_idle(mlir::OpOperand& use) {
  return reads_only_shape(use) || (is_view(use.getOwner()) && llvm::all_of(use.getOwner()->getUses(), is_idle));
}

bool is_among_scores(const WrittenAttention& found, Value value) {
  return value.getDefiningOp() == found.first || llvm::is_contained(found.work, value.getDefiningOp());
}

// Whether the pieces give NaN for a query that sees no key, where an attention gives zeros.
bool gives_nan_if_masked(const WrittenAttention& found) {
  Operation* op = found.second;
  while (!mlir::isa<SoftmaxOp>(op)) op = op->getOperand(0).getDefiningOp();
  return !found.sinks && mlir::cast<SoftmaxOp>(op).getNanIfMasked();
}

// Works out from the masks and biases alone which queries have no finite score. A term of `marks` holds 1 where a
// score is not finite, and else 0. It has only the axes that those tensors vary along, and is null if it is all 0.
class BlindQueries {
 public:
  // `range` is [batch, heads, queries, keys].
  BlindQueries(Matcher& matcher, const WrittenAttention& found, const Shape& range)
      : matcher_(matcher), found_(found), range_(range) {}

  // `out`, with NaN for those queries.
  Value given_nan(Value out, const Shape& shape) {
    const Term marks = of_scores(found_.scores);
    if (!marks) return out;
    // The least of no marks is infinity, so with no keys at all the result stays 0, as that of the pieces does.
    Labels labels = labels_of({marks});
    labels.back() = kKeyAxis;
    const Value rows = spread(marks, labels);
    labels.pop_back();
    const Term least{Pieces(matcher_.builder, found_.second).reduced(rows, "min", {kKeyAxis}), labels};
    const Value each = matcher_.arranged(least, {0, 1, 2, kFreeLabel}, shape);
    const Value ones = matcher_.filled(1, matcher_.builder.getF32Type(), shape);
    const Value is_blind = matcher_.make<arith::CmpFOp>(arith::CmpFPredicate::OEQ, each, ones);
    const Value nans = matcher_.filled(NAN, tensor_type(out).getElementType(), shape);
    return matcher_.make<arith::SelectOp>(is_blind, nans, out);
  }

 private:
  static constexpr int kKeyAxis = 3;

  Term in_range(Value x) { return matcher_.term(in_shape(matcher_, x, range_)); }
  Term mark(double number) { return {matcher_.filled(number, matcher_.builder.getF32Type(), {})}; }

  static Labels labels_of(const std::vector<Term>& terms) {
    Labels labels(kKeyAxis + 1, kUnit);
    for (const Term& term : terms) {
      for (const int label : term.labels) {
        if (label != kUnit) labels[label] = label;
      }
    }
    return labels;
  }

  Value spread(const Term& term, const Labels& labels) {
    Shape shape;
    for (const int label : labels) shape.push_back(label == kUnit ? whole(1) : range_[label]);
    return matcher_.arranged(term, labels, shape);
  }

  Term either(const Term& one, const Term& other) {
    if (!one || !other) return one ? one : other;
    const Labels labels = labels_of({one, other});
    const Value left = spread(one, labels);
    const Value both = matcher_.make<arith::MaximumFOp>(left, spread(other, labels));
    return {both, labels};
  }

  Term chosen(const Term& condition, const Term& where_true, const Term& where_false) {
    if (!where_true && !where_false) return {};
    const Term test = matcher_.source(condition, Casts::kNone);
    const Labels labels = labels_of({test, where_true, where_false});
    const Value first = spread(where_true ? where_true : mark(0), labels);
    const Value second = spread(where_false ? where_false : mark(0), labels);
    const Value marks = matcher_.make<arith::SelectOp>(spread(test, labels), first, second);
    return {marks, labels};
  }

  Term of_bias(const Term& given) {
    const Term bias = matcher_.source(given, Casts::kExact);
    if (const std::optional<double> number = uniform_float(bias.value))
      return std::isinf(*number) ? mark(1) : Term();
    if (auto select = bias.as<arith::SelectOp>(); select && is_tensor(select.getCondition()) &&
                                                  uniform_float(select.getTrueValue()) &&
                                                  uniform_float(select.getFalseValue())) {
      const Term where_true = of_bias(bias.operand(1));
      return chosen(bias.operand(0), where_true, of_bias(bias.operand(2)));
    }
    const Labels labels = labels_of({bias});
    const Term infinity{matcher_.filled(INFINITY, tensor_type(bias.value).getElementType(), {})};
    const Value sizes = matcher_.make<mlir::math::AbsFOp>(spread(bias, labels));
    const Value test = matcher_.make<arith::CmpFOp>(arith::CmpFPredicate::OEQ, sizes, spread(infinity, labels));
    return chosen(Term{test, labels}, mark(1), Term());
  }

  Term of_scores(Value value) {
    if (!is_among_scores(found_, value)) return of_bias(in_range(value));
    if (const auto known = done_.find(value); known != done_.end()) return known->second;
    Term marks = of_work(value.getDefiningOp());
    done_[value] = marks;
    return marks;
  }

  // These ops make nothing finite of an infinity.
  Term of_work(Operation* op) {
    if (auto product = mlir::dyn_cast<GemmOp>(op))
      return product.effective_beta() != 0 ? of_scores(product.getC()) : Term();
    const bool is_cast = mlir::isa<arith::ExtFOp, arith::TruncFOp>(op) && holds_narrow_floats(op->getOperand(0)) &&
                         holds_narrow_floats(op->getResult(0));
    if (is_cast || mlir::isa<arith::DivFOp, arith::NegFOp>(op) || keeps_order(matcher_, op))
      return of_scores(op->getOperand(0));
    if (mlir::isa<arith::MulFOp>(op))
      return of_scores(op->getOperand(is_among_scores(found_, op->getOperand(0)) ? 0 : 1));
    if (mlir::isa<arith::AddFOp, arith::SubFOp>(op)) {
      const Term left = of_scores(op->getOperand(0));
      return either(left, of_scores(op->getOperand(1)));
    }
    auto select = mlir::dyn_cast<arith::SelectOp>(op);
    if (!select || !is_tensor(select.getCondition()) || is_among_scores(found_, select.getCondition())) return {};
    const Term where_true = of_scores(select.getTrueValue());
    const Term where_false = of_scores(select.getFalseValue());
    return chosen(in_range(select.getCondition()), where_true, where_false);
  }

  Matcher& matcher_;
  const WrittenAttention& found_;
  const Shape& range_;
  llvm::DenseMap<Value, Term> done_;
};

class AttentionWriter {
 public:
  AttentionWriter(Matcher& matcher, const WrittenAttention& found)
      : matcher_(matcher), found_(found), formula_(found.second) {
    const std::span range(found_.range);
    shape_ = {range.front(), product(range.subspan(1, range.size() - 3)), range.end()[-2], range.back()};
  }

  void write() {
    if (!can_replace() || (gives_nan_if_masked(found_) && masks_by_score()) || !find_operands()) return;
    const Value scores = without_bias(found_.scores);
    if (!write_formula(scores)) return;
    // The plugin is asked about this op, whose size rules must not outlive it.
    const mlir::OwningOpRef<AttentionOp> source = source_op();
    Value out = attention(source.get());
    // This comes last, since the formula and the second alternative depend on how many readers the pieces have.
    if (gives_nan_if_masked(found_)) out = BlindQueries(matcher_, found_, shape_).given_nan(out, result_shape());
    const auto users = llvm::to_vector(found_.second->getUsers());
    if (!matcher_.replace(found_.second, in_shape(matcher_, out, matcher_.shape(found_.second)))) return;
    // A reshape that splits the batch from the heads again need not see them merged.
    for (Operation* user : users) {
      if (mlir::isa<ReshapeOp, ReshapeToOp>(user)) user->setOperand(0, out);
    }
  }

 private:
  // Delayed scaling keeps a history under each product's name, and an attention reads no four-bit weights.
  bool can_replace() {
    return llvm::none_of(std::array{found_.first, found_.second},
                         [](GemmOp op) {
                           const Scaling scaling = op.getScaling().value_or(Scaling::kNone);
                           return cpu_fallback_of(op) != nullptr || scaling == Scaling::kDelayed || is_fp4(scaling);
                         }) &&
           is_tame(found_.first.getAlpha());
  }

  // Only the scores can then tell whether a query sees a key.
  bool masks_by_score() const {
    return llvm::any_of(found_.work, [&](Operation* op) {
      return mlir::isa<arith::SelectOp>(op) && is_score(op->getOperand(0)) &&
             (uniform_float(op->getOperand(1)) == -INFINITY || uniform_float(op->getOperand(2)) == -INFINITY);
    });
  }

  // `auto` weighs a product, and would give an attention no recipe without calibration.
  Scaling recipe() {
    const Scaling first = found_.first.getScaling().value_or(Scaling::kNone);
    return first == found_.second.getScaling() && matcher_.options().defaults.scaling != "auto" ? first
                                                                                                : Scaling::kNone;
  }

  // ---- q, k and v ----

  // The right operand of either product as [batch, key heads, rows, columns], or null. `values` holds its elements.
  Value right_operand(GemmOp product, Value values) {
    const Shape own = matcher_.shape(product.getB());
    const Shape result = matcher_.shape(product);
    const auto with_heads = [&](const Expression& batch, const Expression& heads) {
      return Shape{batch, heads, own.end()[-2], own.back()};
    };
    if (own.size() == 2 || is_one(own[0]))
      return repeated_to(matcher_, in_shape(matcher_, values, with_heads(whole(1), whole(1))),
                         with_heads(shape_[0], whole(1)));
    // The product's batch is the first axes of the range. Heads that share their keys may have become more rows.
    const std::span range(found_.range.data(), found_.range.size() - 1);
    for (size_t end = range.size() - 1; end > 0; --end) {
      if (matcher_.same_size(ir::product(range.first(end)), result[0]) ||
          matcher_.same_size(ir::product(range.subspan(end)), result[1]))
        return in_shape(matcher_, values, with_heads(shape_[0], ir::product(range.subspan(1, end - 1))));
    }
    return nullptr;
  }

  Value queries(Value values) {
    GemmOp first = found_.first;
    Value q = in_shape(matcher_, values, matcher_.shape(first.getA()));
    if (first.getTransA()) q = with_last_two_swapped(matcher_, q);
    const Shape own = matcher_.shape(q);
    Shape all = matcher_.shape(first);
    all.back() = own.back();
    return in_shape(matcher_, repeated_to(matcher_, q, all), {shape_[0], shape_[1], shape_[2], own.back()});
  }

  bool find_operands() {
    GemmOp first = found_.first;
    GemmOp second = found_.second;
    // One matrix of weights for a whole batch of values is no attention.
    const Shape rows = matcher_.shape(second.getA());
    const Shape result = matcher_.shape(second);
    if (!matcher_.same_shape({rows.begin(), rows.end() - 1}, {result.begin(), result.end() - 1})) return false;

    const Multiple left(matcher_, first.getA(), false);
    const Multiple right(matcher_, first.getB(), false);
    scale_ = first.getAlpha() * left.factor * right.factor;
    k_ = right_operand(first, right.value);
    v_ = right_operand(second, second.getB());
    if (!k_ || !v_ || !matcher_.same_size(matcher_.shape(k_)[1], matcher_.shape(v_)[1])) return false;
    if (!first.getTransB()) k_ = with_last_two_swapped(matcher_, k_);
    if (second.getTransB()) v_ = with_last_two_swapped(matcher_, v_);
    if (const auto grouped = without_repeated_heads(matcher_, k_, v_)) std::tie(k_, v_) = std::tuple_cat(*grouped);
    q_ = queries(left.value);
    if (element_of(q_) != element_of(v_)) {
      for (Value* each : {&q_, &k_, &v_})
        *each = Pieces(matcher_.builder, second).converted(*each, matcher_.builder.getF32Type());
    }
    return llvm::none_of(std::array{q_, k_, v_}, [&](Value x) {
      const Expression size = matcher_.shape(x).back();
      return is_constant(size) && size.integer > kLargestHead;
    });
  }

  // ---- The work on the scores ----

  bool is_score(Value value) const { return is_among_scores(found_, value); }

  Value in_range(Value x) { return tensor_type(x).getRank() == 0 ? x : in_shape(matcher_, x, shape_); }

  // If the last work hides keys or adds a bias, that is left to the kernel, and this gives what it was done to.
  Value without_bias(Value scores) {
    Operation* last = scores.getDefiningOp();
    if (auto select = mlir::dyn_cast<arith::SelectOp>(last)) {
      const Value test = select.getCondition();
      const bool hides_true = uniform_float(select.getTrueValue()) == -INFINITY;
      if (!is_tensor(test) || is_score(test) || (!hides_true && uniform_float(select.getFalseValue()) != -INFINITY))
        return scores;
      bias_ = in_range(hides_true ? inverted(matcher_, test) : test);
      return hides_true ? select.getFalseValue() : select.getTrueValue();
    }
    if (!mlir::isa<arith::AddFOp>(last) ||
        llvm::all_of(last->getOperands(), [&](Value each) { return is_score(each); }))
      return scores;
    const int added = is_score(last->getOperand(0)) ? 1 : 0;
    Value term = last->getOperand(added);
    if (const Value mask = mask_behind(matcher_, term)) {
      term = mask;
    } else if (element_of(term) != KC_ELEMENT_F32 || formula_.would_compute(term)) {
      // A sum in 16 bits must keep its rounding, by which a very low bias swallows the score.
      return scores;
    }
    bias_ = in_range(term);
    return last->getOperand(1 - added);
  }

  bool write_formula(Value scores) {
    GemmOp first = found_.first;
    const bool adds = first.effective_beta() != 0;
    if (const Multiple multiple(matcher_, scores, true); multiple.value == first.getResult() && !adds) {
      scale_ *= multiple.factor;
      return true;
    }
    FusedExpr& expr = formula_.expr;
    int product = formula_.in;
    if (adds) {
      int addend = expr.cast(KC_ELEMENT_F32, formula_.add_term(first.getC()));
      if (first.getBeta() != 1)
        addend = expr.apply("mulf", KC_ELEMENT_F32,
                            {addend, expr.real(KC_ELEMENT_F32, static_cast<float>(first.getBeta()))});
      product = expr.apply("addf", KC_ELEMENT_F32, {product, addend});
    }
    llvm::DenseMap<Value, int> numbers{{first.getResult(), expr.cast(element_of(first), product)}};
    for (Operation* op : found_.work) {
      if (numbers.contains(scores)) break;
      std::vector<int> operands;
      for (const Value operand : op->getOperands().take_front(is_element_op(op) ? op->getNumOperands() : 1))
        operands.push_back(is_score(operand) ? numbers.at(operand) : formula_.add_term(operand));
      const std::vector<int> results = is_element_op(op) ? add_element_op(expr, op, operands) : operands;
      for (const auto [result, number] : llvm::zip(op->getResults(), results)) numbers[result] = number;
    }
    formula_.score = expr.cast(KC_ELEMENT_F32, numbers.at(scores));
    if (formula_.loads().size() > ScoresFormula::kMostLoads) return false;
    formula_.place_loads(matcher_.builder, [&](Value loaded) { return in_range(loaded); });
    return true;
  }

  // ---- The op ----

  // As a program would write it. A plugin that takes a soft cap takes any formula.
  AttentionOp source_op() {
    mlir::OpBuilder& builder = matcher_.builder;
    llvm::SmallVector<Value> operands{q_, k_, v_};
    llvm::SmallVector<llvm::StringRef> names;
    if (found_.sinks) {
      operands.push_back(matcher_.arranged(found_.sinks, {is_one(shape_[1]) ? kUnit : 1}, {shape_[1]}));
      names.emplace_back("sinks");
    }
    if (bias_) {
      operands.push_back(bias_);
      names.emplace_back("bias");
    }
    mlir::NamedAttrList attributes;
    attributes.set("with", builder.getStrArrayAttr(names));
    attributes.set("scale", builder.getF64FloatAttr(scale_));
    attributes.set("scaling", enum_attribute(builder.getContext(), recipe()));
    if (formula_.score != formula_.in) attributes.set("softcap", builder.getF64FloatAttr(1));
    const mlir::Type element = found_.second.getType().getElementType();
    const mlir::Type type =
        type_of_shape(result_shape(), element.isF32() ? element : tensor_type(q_).getElementType());
    return matcher_.write<AttentionOp>(type, operands, attributes.getAttrs());
  }

  Shape result_shape() { return {shape_[0], shape_[1], shape_[2], matcher_.shape(v_).back()}; }

  // [batch, heads, queries, size].
  Value attention(AttentionOp source) {
    const auto fused = [&]() -> Value {
      const Value out = fused_attention_of(matcher_.builder, source, formula_);
      return Pieces(matcher_.builder, found_.second).converted(out, found_.second.getType().getElementType());
    };
    const auto is_fixed = [&](Value x) { return is_constant(matcher_.shape(x).back()); };
    if ((is_fixed(q_) || is_fixed(k_)) && is_fixed(v_)) return fused();

    // A head size that each call decides may be too large, so the pieces stay as a second alternative.
    const mlir::RankedTensorType type = source.getType().clone(found_.second.getType().getElementType());
    const Shape shape = result_shape();
    auto select = matcher_.make<SelectOp>(mlir::TypeRange(type), mlir::ValueRange{q_, v_});
    select.getRegion().emplaceBlock();
    const auto add = [&](llvm::StringRef label, mlir::StringAttr when, llvm::function_ref<Value()> make) {
      const mlir::OpBuilder::InsertionGuard outer(matcher_.builder);
      matcher_.builder.setInsertionPointToEnd(select.getBody());
      auto alternative = matcher_.make<AlternativeOp>(label, print_cost(plan::constant(0)), nullptr, when);
      matcher_.builder.setInsertionPointToEnd(&alternative.getRegion().emplaceBlock());
      matcher_.make<YieldOp>(make());
    };
    const Expression fits = plan::constant(kLargestHead + 1) - max(plan::extent(0, 3), plan::extent(1, 3));
    add("attention", matcher_.builder.getStringAttr(print_cost(fits)), fused);
    add("stored scores", nullptr,
        [&] { return matcher_.sizes.reshape(matcher_.builder, copy_of_pieces(), type, shape); });
    return select.getResult(0);
  }

  // Of the ops that only the second product needs.
  Value copy_of_pieces() {
    llvm::SetVector<Operation*> pieces;
    pieces.insert(found_.second);
    const auto is_covered = [&](mlir::OpOperand& use) { return pieces.contains(use.getOwner()) || is_idle(use); };
    // NOLINTNEXTLINE(modernize-loop-convert): each piece may add others.
    for (size_t next = 0; next < pieces.size(); ++next) {
      for (const Value operand : llvm::make_filter_range(pieces[next]->getOperands(), is_tensor)) {
        Operation* op = operand.getDefiningOp();
        if (op != nullptr && op->getBlock() == found_.second->getBlock() && op->getNumRegions() == 0 &&
            mlir::isMemoryEffectFree(op) && !mlir::isa<arith::ConstantOp>(op) &&
            llvm::all_of(op->getUses(), is_covered))
          pieces.insert(op);
      }
    }
    mlir::IRMapping copies;
    for (Operation* op : llvm::reverse(pieces)) matcher_.builder.clone(*op, copies);
    return copies.lookup(found_.second.getResult());
  }

  Matcher& matcher_;
  WrittenAttention found_;
  ScoresFormula formula_;
  Shape shape_;  // of the scores: [batch, heads, queries, keys]
  double scale_ = 1;
  Value q_;
  Value k_;
  Value v_;
  Value bias_;
};

void simplify_operands(Matcher& matcher, AttentionOp op) {
  mlir::OpOperand* bias = use_with(op, "bias");
  const Value mask = bias != nullptr ? mask_behind(matcher, bias->get()) : Value();
  const auto grouped = without_repeated_heads(matcher, op.getK(), op.getV());
  if (!mask && !grouped) return;
  // The op that is replaced keeps its own size rules.
  Operation* simpler = matcher.builder.clone(*op);
  if (mask) simpler->setOperand(bias->getOperandNumber(), mask);
  if (grouped) simpler->setOperands(1, 2, *grouped);
  matcher.replace(op, simpler->getResult(0));
}

void apply_to(Matcher& matcher, Operation* op) {
  if (auto attention = mlir::dyn_cast<AttentionOp>(op)) {
    // Its twin would keep a second history.
    if (attention.getScaling() != Scaling::kDelayed) simplify_operands(matcher, attention);
  } else if (auto product = mlir::dyn_cast<GemmOp>(op)) {
    if (const auto found = WrittenAttention::ending_in(matcher, product)) AttentionWriter(matcher, *found).write();
  }
}

const Registration<PatternRule> kAttentionPattern({apply_to});

}  // namespace
}  // namespace kernelc::ir
