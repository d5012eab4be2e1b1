#include <fmt/format.h>
#include <llvm/ADT/StringExtras.h>
#include <mlir/Dialect/Arith/IR/Arith.h>

#include "ir/dialect/signature.hpp"
#include "ir/fusion/fused_expr.hpp"
#include "ir/lowering/lowering.hpp"
#include "ir/ops/attention/attention.td.hpp"
#include "ir/ops/attention/cost.hpp"
#include "ir/ops/attention/optional_operands.hpp"
#include "ir/transforms/defaults.hpp"

namespace kernelc::ir {
namespace {

using mlir::LogicalResult;
using mlir::Operation;
using mlir::RankedTensorType;
using mlir::success;
using mlir::Value;

LogicalResult verify_with(AttentionOp op) {
  const mlir::Attribute written = op.getWithAttr();
  const auto names = written ? mlir::dyn_cast<mlir::ArrayAttr>(written) : mlir::ArrayAttr::get(op.getContext(), {});
  const auto is_extra = [&](mlir::Attribute name) {
    return mlir::isa<mlir::StringAttr>(name) &&
           llvm::is_contained(kAttentionExtras, std::string_view(string_of(name))) && llvm::count(names, name) == 1;
  };
  if (!names || !llvm::all_of(names, is_extra))
    return error_at(op) << "with must list " << listed(kAttentionExtras) << ", each once at most, not " << written;
  if (names.size() == op.getMore().size()) return success();
  return error_at(op) << "it has " << op.getMore().size() << " operands after q, k and v, but with names "
                      << names.size();
}

LogicalResult verify_extras(AttentionOp op) {
  if (const Value sinks = operand_with(op, "sinks")) {
    const RankedTensorType type = tensor_type(sinks);
    if (type.getRank() != 1 || !type.getElementType().isFloat() || type.getElementTypeBitWidth() < 16)
      return error_at(op) << "sinks must be a vector of f64, f32, f16 or bf16, not " << type;
  }
  for (const llvm::StringRef name : {"lengths", "query_lengths", "query_offsets", "key_offsets", "page_table"}) {
    const Value integers = operand_with(op, name);
    if (!integers) continue;
    const RankedTensorType type = tensor_type(integers);
    const mlir::Type element = type.getElementType();
    const bool is_table = name == "page_table";
    if (type.getRank() != (is_table ? 2 : 1) || !(element.isSignlessInteger(32) || element.isSignlessInteger(64)))
      return error_at(op) << name << " must be a " << (is_table ? "matrix" : "vector") << " of i32 or i64, not "
                          << type;
  }
  if (const Value bias = operand_with(op, "bias")) {
    const RankedTensorType type = tensor_type(bias);
    const mlir::Type element = type.getElementType();
    if (type.getRank() > 4 || !(element.isInteger(1) || element.isF32() || element.isF16() || element.isBF16()))
      return error_at(op) << "bias must hold i1, f32, f16 or bf16, and have 4 axes at most, not " << type;
  }
  if (operand_with(op, "key_offsets") && operand_with(op, "page_table"))
    return error_at(op) << "keys are packed or paged, so it can't have both key_offsets and page_table";
  return success();
}

// A recipe's scales would be shared between sequences, and every page would be converted in each call.
bool takes_recipes(AttentionOp op) {
  return !operand_with(op, "query_offsets") && !operand_with(op, "key_offsets") && !operand_with(op, "page_table");
}

LogicalResult verify_recipe(AttentionOp op) {
  if (takes_recipes(op) || !is_recipe(op.getScaling().value_or(Scaling::kNone))) return success();
  return error_at(op) << "with packed sequences or pages, scaling can't be " << op.getScalingAttr()
                      << ", though k and v may come from an FP8 cache";
}

Size require_sequences(SizeRules& rules, AttentionOp op) {
  Size count = rules.of("q", op.getQ(), 0);
  const auto listed_in = [&](const char* name, Value offsets) {
    const Size size = rules.of(name, offsets, 0);
    rules.require(1, Relation::kAtMost, size,
                  fmt::format("{} is empty, and must have {{left}} entry at least", name));
    return Size(sum(size.value, whole(-1)), name, offsets);
  };
  const auto require_packed = [&](const char* role, Value x, const char* name) {
    rules.require(rules.of(role, x, 0), Relation::kEqual, 1,
                  fmt::format("with {}, {}'s batch must be {{right}}, not {{left}}", name, role));
  };
  if (const Value offsets = operand_with(op, "query_offsets")) {
    require_packed("q", op.getQ(), "query_offsets");
    count = listed_in("query_offsets", offsets);
  }
  if (const Value table = operand_with(op, "page_table")) {
    rules.equal(count, rules.of("page_table", table, 0), "each sequence needs one row of the page table");
    rules.equal(rules.of("k", op.getK(), 0), rules.of("v", op.getV(), 0), "the numbers of pages differ");
  } else if (const Value offsets = operand_with(op, "key_offsets")) {
    require_packed("k", op.getK(), "key_offsets");
    require_packed("v", op.getV(), "key_offsets");
    rules.equal(count, listed_in("key_offsets", offsets), "the numbers of sequences differ");
  } else {
    rules.equal(count, rules.of("k", op.getK(), 0), "batch sizes differ");
    rules.equal(count, rules.of("v", op.getV(), 0), "batch sizes differ");
  }
  return count;
}

// The range of a bias and of a formula. `table` is empty if there are no pages.
Shape scores_shape(Shape q, const Shape& k, const Shape& table) {
  q.back() = table.empty() ? k[2] : product(std::array{table[1], k[2]});
  return q;
}

void require_bias(SizeRules& rules, AttentionOp op, Value bias) {
  constexpr std::array kAxes{"the batch", "the heads", "the queries", "the keys"};
  const Value table = operand_with(op, "page_table");
  const Shape range = scores_shape(rules.of(op.getQ()), rules.of(op.getK()), table ? rules.of(table) : Shape{});
  for (int64_t axis = -tensor_type(bias).getRank(); axis < 0; ++axis) {
    rules.require(rules.of("bias", bias, axis), Relation::kEqualOrOne, range.end()[axis],
                  fmt::format("along {}, the bias has size {{left}}, which can't be broadcast to {{right}}",
                              kAxes.end()[axis]));
  }
}

// As plugins see them: 0 for no window, and a flag for each optional operand. Opset 0 knows only two flags.
plan::Attributes attention_attributes(Operation* op) {
  plan::Attributes attributes = declared_attributes(op);
  attributes.emplace("window", int64_t{0});
  for (const std::string_view name : kAttentionExtras) {
    const bool is_given = operand_with(op, name) != nullptr;
    if (is_given || name == "sinks" || name == "lengths") attributes[std::string(name)] = int64_t{is_given};
  }
  return attributes;
}

Shape attended_shape(SizeRules& rules, Value q, Value v) {
  Shape shape = rules.of(q);
  shape.back() = rules.of(v).back();
  return shape;
}

// The size of the last axis, if the program fixes it for either value, and else 0.
int64_t fixed_row(const Lowerer& lowerer, Value one, Value other) {
  for (const Value value : {one, other}) {
    const plan::Expression& size = lowerer.shape(value).back();
    if (is_constant(size)) return size.integer;
  }
  return 0;
}

// A plan has the tensors that the formula loads last, and each in the shape of the scores.
void add_score_terms(Lowerer& lowerer, FusedAttentionOp op, plan::Attributes& attributes, plan::Launch& launch) {
  const Value table = operand_with(op, "page_table");
  const Shape range =
      scores_shape(lowerer.shape(op.getQ()), lowerer.shape(op.getK()), table ? lowerer.shape(table) : Shape{});
  const auto spread = [&](plan::ValueId& input) {
    if (lowerer.builder.shape(input) != range) input = lowerer.builder.broadcast(input, range);
  };
  if (mlir::OpOperand* bias = use_with(op, "bias")) spread(launch.inputs[bias->getOperandNumber()]);
  if (!op.getScores()) return;
  const FusedExpr formula = FusedExpr::parse(*op.getScores()).value();
  const auto named = launch.inputs.end() - std::ssize(mlir::cast<mlir::ArrayAttr>(op.getWithAttr()));
  const auto loaded = std::rotate(named - formula.input_count(), named, launch.inputs.end());
  std::for_each(loaded, launch.inputs.end(), spread);
  const auto moved = [&](FusedExpr& changed, FusedExpr::Instruction each) {
    if (each.opcode == "load") each.literal = std::to_string(loaded - launch.inputs.begin() + each.slot());
    return changed.add(each);
  };
  attributes["scores"] = formula.rewritten(moved).text();
}

void add_faults(FusedAttentionOp op, plan::Launch& launch) {
  if (operand_with(op, "page_table")) {
    launch.bad_index =
        "kc.attention: sequence {place} has a page that k doesn't hold, or a length that is negative or more than "
        "its pages hold";
  } else if (operand_with(op, "lengths")) {
    launch.bad_index = "kc.attention: length {place} is negative, or more than the keys that k holds";
  }
  if (operand_with(op, "query_offsets") || operand_with(op, "key_offsets")) {
    launch.bad_offset = "kc.attention: the offsets of sequence {place} are out of range, or in the wrong order";
    if (operand_with(op, "query_lengths")) launch.bad_offset += ", or its query length is out of range";
  } else if (operand_with(op, "query_lengths")) {
    launch.bad_offset = "kc.attention: query length {place} is negative, or more than the queries that q holds";
  }
}

}  // namespace

// ---- kc.attention ----

LogicalResult AttentionOp::verify() {
  const mlir::Type element = getQ().getType().getElementType();
  for (const auto& [role, other] : {std::pair{"k", getK()}, std::pair{"v", getV()}}) {
    if (other.getType().getElementType() == element) continue;
    return error_at(*this) << "q and " << role << " must have one element type, not " << element << " and "
                           << other.getType().getElementType();
  }
  const mlir::Type result = getType().getElementType();
  if (result != element && !result.isF32())
    return error_at(*this) << "the result's element type must be " << element << " or wider, not " << result;
  return success(succeeded(verify_with(*this)) && succeeded(verify_extras(*this)) &&
                 succeeded(verify_recipe(*this)));
}

void AttentionOp::sizes(SizeRules& rules) {
  const auto q = [&](int axis) { return rules.of("q", getQ(), axis); };
  const auto k = [&](int axis) { return rules.of("k", getK(), axis); };
  const auto v = [&](int axis) { return rules.of("v", getV(), axis); };
  const Size sequences = require_sequences(rules, *this);
  rules.equal(k(1), v(1), "the numbers of heads differ");
  rules.require(q(1), Relation::kMultipleOf, k(1), "q has {left} heads, which is no multiple of k's {right}");
  rules.equal(k(2), v(2), "the numbers of keys differ");
  rules.equal(q(3), k(3), "head sizes differ");
  for (const Size& head : {q(3), k(3), v(3)}) {
    rules.require(head, Relation::kAtMost, kLargestHead,
                  fmt::format("{}'s head size is {{left}}, and the largest is {{right}}", head.role));
  }
  if (const Value sinks = operand_with(*this, "sinks"))
    rules.equal(q(1), rules.of("sinks", sinks, 0), "each head needs one sink");
  for (const char* name : {"lengths", "query_lengths"}) {
    if (const Value lengths = operand_with(*this, name))
      rules.equal(sequences, rules.of(name, lengths, 0), "each sequence needs one length");
  }
  if (const Value bias = operand_with(*this, "bias")) require_bias(rules, *this, bias);
  rules.result(getResult(), attended_shape(rules, getQ(), getV()));
}

// A program gives the optional operands in any order, so `with` repeats their names.
plan::Attributes AttentionOp::describe() {
  plan::Attributes attributes = attention_attributes(*this);
  if (const auto names = mlir::cast_if_present<mlir::ArrayAttr>(getWithAttr()))
    attributes["with"] = llvm::join(names.getAsValueRange<mlir::StringAttr>(), " ");
  return attributes;
}

// A GPU rounds the weights to the operands' type, which an f32 result would show.
void AttentionOp::widen(const Defaults& defaults) {
  const mlir::Type result = getType().getElementType();
  if (getQ().getType().getElementType() == result ||
      (takes_recipes(*this) && is_recipe(scaling_or_default(*this, defaults))))
    return;
  mlir::OpBuilder builder(*this);
  for (mlir::OpOperand* operand : {&getQMutable(), &getKMutable(), &getVMutable()})
    operand->set(
        mlir::arith::ExtFOp::create(builder, getLoc(), tensor_type(operand->get()).clone(result), operand->get()));
}

LogicalResult AttentionOp::apply_defaults(const Defaults& defaults) {
  apply_scaling_default(*this, defaults);
  if (!takes_recipes(*this)) setScalingAttr(enum_attribute(getContext(), Scaling::kNone));
  return success();
}

// ---- kcl.fused_attention ----

void FusedAttentionOp::sizes(SizeRules& rules) { rules.result(getResult(), attended_shape(rules, getQ(), getV())); }

void FusedAttentionOp::lower(Lowerer& lowerer) {
  const Scaling recipe = getScaling().value();
  plan::Attributes attributes = attention_attributes(*this);
  attributes["scaling"] = to_string(recipe == Scaling::kDelayed ? Scaling::kTensor : recipe);
  attributes["head_size"] = fixed_row(lowerer, getQ(), getK());
  attributes["value_size"] = fixed_row(lowerer, getV(), getResult());
  plan::Launch launch = launch_of(lowerer, *this);
  if (element_of(getK()) != element_of(getQ())) {
    attributes["fp8_cache"] = int64_t{1};
    Shape one_for_each_key = lowerer.shape(getK());
    one_for_each_key.back() = whole(1);
    for (const int scales : {3, 4})
      launch.inputs[scales] = lowerer.builder.broadcast(launch.inputs[scales], one_for_each_key);
  }
  launch.scaling = to_string(recipe);
  add_score_terms(lowerer, *this, attributes, launch);
  add_faults(*this, launch);
  if (!launch.bad_index.empty() || !launch.bad_offset.empty()) launch.counters = lowerer.counters();
  lowerer.builder.launch(kAttention, std::move(attributes), std::move(launch));
}

}  // namespace kernelc::ir
