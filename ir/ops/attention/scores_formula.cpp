#include "ir/ops/attention/scores_formula.hpp"

#include <mlir/Dialect/Arith/IR/Arith.h>
#include <mlir/Dialect/Tensor/IR/Tensor.h>
#include <mlir/IR/TypeUtilities.h>

#include <cfloat>
#include <cmath>

#include "ir/dialect/cpu_fallback.hpp"
#include "ir/dialect/signature.hpp"
#include "ir/fusion/element_ops.hpp"
#include "ir/ops/attention/optional_operands.hpp"
#include "ir/ops/core/indexing/iota.td.hpp"
#include "ir/ops/core/views/broadcast.td.hpp"
#include "ir/ops/core/views/reshape.td.hpp"
#include "ir/ops/core/views/transpose.td.hpp"
#include "ir/patterns/evaluate.hpp"
#include "ir/patterns/matcher.hpp"
#include "ir/transforms/indices.hpp"

namespace kernelc::ir {
namespace {

namespace arith = mlir::arith;
namespace tensor = mlir::tensor;
using mlir::Operation;
using mlir::Value;

// Bounds the work that is repeated for each score, and the recursion that writes it.
constexpr size_t kMostTerms = 64;

bool varies_along_last(Value value, int64_t axes) {
  return is_tensor(value) && tensor_type(value).getRank() >= axes &&
         !llvm::is_contained(tensor_type(value).getShape().take_back(axes), 1);
}

// Whether element-wise ops make it of tensors that each lack the queries' axis or the keys'.
bool is_made_of_vectors(Value value, size_t& budget) {
  const Value source = Viewed(value).source;
  Operation* op = source.getDefiningOp();
  if (!varies_along_last(source, 2) || mlir::isa_and_present<IotaOp>(op) || uniform_float(source)) return true;
  if (!is_element_op(op) || budget == 0) return false;
  --budget;
  return llvm::all_of(op->getOperands(), [&](Value operand) { return is_made_of_vectors(operand, budget); });
}

bool is_outer_product(Value value) {
  size_t budget = kMostTerms;
  return varies_along_last(value, 2) && is_made_of_vectors(value, budget);
}

bool has_one_reader(Value value) {
  return llvm::count_if(value.getUses(), [](mlir::OpOperand& use) { return !reads_only_shape(use); }) == 1;
}

// A bias in two parts, either of which may be null.
struct BiasParts {
  Value computed;  // for each score
  Value stored;
};

// A bias that all heads share is small, and a mask is worth storing, for the blocks that it lets kernels skip.
BiasParts parts_of(mlir::OpBuilder& builder, const ScoresFormula& formula, Value bias) {
  const auto is_alibi = [&](Value term) {
    const Value source = Viewed(term).source;
    return element_of(term) != KC_ELEMENT_I1 && varies_along_last(source, 3) && is_outer_product(source) &&
           formula.can_spell(source.getDefiningOp());
  };
  const Viewed whole(bias);
  const auto split = [&](Value computed, Value stored) {
    return BiasParts{whole.of(builder, computed), whole.of(builder, stored)};
  };
  if (auto select = whole.source.getDefiningOp<arith::SelectOp>();
      select && is_tensor(select.getCondition()) && uniform_float(select.getFalseValue()) == -INFINITY &&
      is_alibi(select.getTrueValue()))
    return split(select.getTrueValue(), select.getCondition());
  if (is_alibi(bias)) return {bias, nullptr};
  if (auto sum = whole.source.getDefiningOp<arith::AddFOp>(); sum && element_of(bias) == KC_ELEMENT_F32) {
    if (is_alibi(sum.getLhs())) return split(sum.getLhs(), sum.getRhs());
    if (is_alibi(sum.getRhs())) return split(sum.getRhs(), sum.getLhs());
  }
  return {nullptr, bias};
}

// Minus infinity must hide a key even if its score is NaN, as it does in a stored bias.
void add_bias(ScoresFormula& formula, Value bias) {
  FusedExpr& expr = formula.expr;
  const int term = expr.cast(KC_ELEMENT_F32, formula.add_term(bias));
  const int hides = expr.apply("cmpf_oeq", KC_ELEMENT_I1, {term, expr.real(KC_ELEMENT_F32, -INFINITY)});
  const int sum = expr.apply("addf", KC_ELEMENT_F32, {formula.score, term});
  formula.score = expr.apply("select", KC_ELEMENT_F32, {hides, term, sum});
}

Value as_plugins_take(mlir::OpBuilder& builder, mlir::Location place, std::string_view name, Value operand) {
  if (name == "bias") return operand;
  if (name != "sinks") return as_i32(builder, place, operand);
  const mlir::RankedTensorType type = tensor_type(operand).clone(builder.getF32Type());
  if (element_of(operand) == KC_ELEMENT_F64) return arith::TruncFOp::create(builder, place, type, operand);
  return operand.getType() == type ? operand : arith::ExtFOp::create(builder, place, type, operand);
}

}  // namespace

bool is_broadcast(Operation* op) { return mlir::isa_and_present<BroadcastOp, BroadcastToOp>(op); }

std::optional<double> uniform_float(Value value) {
  const std::optional<double> number =
      mlir::getElementTypeOrSelf(value).isFloat() ? number_in(Viewed(value).source) : std::nullopt;
  return number && !std::isnan(*number) ? number : std::nullopt;
}

Viewed::Viewed(Value value, std::vector<Operation*> outer) : source(value), views(std::move(outer)) {
  for (Operation* op = source.getDefiningOp();
       is_broadcast(op) || mlir::isa_and_present<ReshapeOp, ReshapeToOp, TransposeOp, tensor::CastOp>(op);
       op = source.getDefiningOp()) {
    views.push_back(op);
    source = op->getOperand(0);
  }
}

Value Viewed::of(mlir::OpBuilder& builder, Value other) const {
  const mlir::Type element = mlir::getElementTypeOrSelf(other);
  if (!is_tensor(other)) {
    other = tensor::SplatOp::create(builder, other.getLoc(), mlir::RankedTensorType::get({}, element), other,
                                    mlir::ValueRange());
  }
  for (Operation* view : llvm::reverse(views)) {
    Operation* copy = builder.clone(*view);
    copy->setOperand(0, other);
    other = copy->getResult(0);
    other.setType(tensor_type(other).clone(element));
  }
  return other;
}

bool ScoresFormula::can_spell(Operation* op) const {
  return is_element_op(op) && !element_op_fault(op) && is_tensor(op->getResult(0)) &&
         (cpu_fallback_of(op) == nullptr || cpu_fallback_of(host_) != nullptr);
}

void ScoresFormula::cap(double limit) {
  const int size = expr.real(KC_ELEMENT_F32, static_cast<float>(std::clamp<double>(limit, FLT_MIN, FLT_MAX)));
  const int bounded = expr.apply("tanh", KC_ELEMENT_F32, {expr.apply("divf", KC_ELEMENT_F32, {score, size})});
  score = expr.apply("mulf", KC_ELEMENT_F32, {bounded, size});
}

// A term is computed if storing it would take a place for each query and key. But one that several attentions share
// is stored once, unless that would take a place for each head too.
bool ScoresFormula::is_computed(const Viewed& term, bool is_part) const {
  if (!can_spell(term.source.getDefiningOp()) || written_.size() >= kMostTerms) return false;
  const bool is_own = has_one_reader(term.source) &&
                      llvm::all_of(term.views, [](Operation* view) { return has_one_reader(view->getResult(0)); });
  if (is_outer_product(term.source)) return is_part || is_own || varies_along_last(term.source, 3);
  return is_own && llvm::none_of(term.views, is_broadcast);
}

int ScoresFormula::write(const Viewed& term, bool is_part) {
  const kc_element type = element_of(term.source);
  if (const std::optional<double> number = uniform_float(term.source)) return expr.real(type, *number);
  if (const std::optional<int> constant = add_constant(expr, term.source)) return *constant;
  const auto [place, is_new] = written_.try_emplace({term.source.getAsOpaquePointer(), term.views});
  if (!is_new) return place->second;
  if (!is_computed(term, is_part)) {
    loads_.push_back(term);
    return place->second = expr.load(type, static_cast<int>(loads_.size()) - 1);
  }
  const auto result = mlir::cast<mlir::OpResult>(term.source);
  std::vector<int> operands;
  for (const Value operand : result.getOwner()->getOperands())
    operands.push_back(write(is_tensor(operand) ? Viewed(operand, term.views) : Viewed(operand), true));
  return place->second = add_element_op(expr, result.getOwner(), operands)[result.getResultNumber()];
}

void ScoresFormula::place_loads(mlir::OpBuilder& builder, llvm::function_ref<Value(Value)> view) {
  for (Viewed& load : loads_) load = Viewed(view(load.of(builder, load.source)));
}

FusedAttentionOp fused_attention_of(mlir::OpBuilder& builder, AttentionOp op, const ScoresFormula& formula) {
  Value bias = operand_with(op, "bias");
  const BiasParts parts = bias ? parts_of(builder, formula, bias) : BiasParts{};
  ScoresFormula biased = formula;
  if (parts.computed) add_bias(biased, parts.computed);
  const bool fits = biased.loads().size() <= ScoresFormula::kMostLoads;
  const ScoresFormula& whole = fits ? biased : formula;
  if (fits) bias = parts.stored;
  mlir::NamedAttrList attributes(op->getAttrDictionary());
  attributes.erase("softcap");
  llvm::SmallVector<Value> operands{op.getQ(), op.getK(), op.getV()};
  if (whole.score != whole.in) {
    // Only the loads that the score depends on are kept.
    FusedExpr expr = whole.expr;
    expr.yield(whole.score);
    int count = 0;
    expr = expr.pruned().rewritten([&](FusedExpr& changed, const FusedExpr::Instruction& each) {
      if (each.opcode != "load") return changed.add(each);
      const Viewed& load = whole.loads()[each.slot()];
      operands.push_back(load.of(builder, load.source));
      return changed.load(each.type, count++);
    });
    attributes.set("scores", builder.getStringAttr(expr.text()));
  }
  llvm::SmallVector<llvm::StringRef> names;
  for (const std::string_view name : kAttentionExtras) {
    const Value operand = name == "bias" ? bias : operand_with(op, name);
    if (!operand) continue;
    operands.push_back(as_plugins_take(builder, op.getLoc(), name, operand));
    names.emplace_back(name);
  }
  attributes.set("with", builder.getStrArrayAttr(names));
  return FusedAttentionOp::create(builder, op.getLoc(), mlir::TypeRange(op.getType()), operands,
                                  attributes.getAttrs());
}

}  // namespace kernelc::ir
