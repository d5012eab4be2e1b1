#include <fmt/format.h>
#include <llvm/ADT/StringExtras.h>
#include <mlir/Dialect/Arith/IR/Arith.h>

#include "ir/dialect/signature.hpp"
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

constexpr int64_t kLargestHead = 256;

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
  for (const char* name : {"lengths", "query_lengths"}) {
    const Value lengths = operand_with(op, name);
    if (!lengths) continue;
    const RankedTensorType type = tensor_type(lengths);
    const mlir::Type element = type.getElementType();
    if (type.getRank() != 1 || !(element.isSignlessInteger(32) || element.isSignlessInteger(64)))
      return error_at(op) << name << " must be a vector of i32 or i64, not " << type;
  }
  return success();
}

// As plugins see them: 0 for no window, and a flag for each optional operand.
plan::Attributes attention_attributes(Operation* op) {
  plan::Attributes attributes = declared_attributes(op);
  attributes.emplace("window", int64_t{0});
  for (const std::string_view name : kAttentionExtras)
    attributes[std::string(name)] = int64_t{operand_with(op, name) != nullptr};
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
  return success(succeeded(verify_with(*this)) && succeeded(verify_extras(*this)));
}

void AttentionOp::sizes(SizeRules& rules) {
  const auto q = [&](int axis) { return rules.of("q", getQ(), axis); };
  const auto k = [&](int axis) { return rules.of("k", getK(), axis); };
  const auto v = [&](int axis) { return rules.of("v", getV(), axis); };
  rules.equal(q(0), k(0), "batch sizes differ");
  rules.equal(q(0), v(0), "batch sizes differ");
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
      rules.equal(q(0), rules.of(name, lengths, 0), "each sequence needs one length");
  }
  rules.result(getResult(), attended_shape(rules, getQ(), getV()));
}

// A program gives the optional operands in any order, so `with` repeats their names.
plan::Attributes AttentionOp::describe() {
  plan::Attributes attributes = attention_attributes(*this);
  // Plugins of opset 0 don't know this flag.
  if (!operand_with(*this, "query_lengths")) attributes.erase("query_lengths");
  if (const auto names = mlir::cast_if_present<mlir::ArrayAttr>(getWithAttr()))
    attributes["with"] = llvm::join(names.getAsValueRange<mlir::StringAttr>(), " ");
  return attributes;
}

// A GPU rounds the weights to the operands' type, which an f32 result would show.
void AttentionOp::widen(const Defaults& defaults) {
  const mlir::Type result = getType().getElementType();
  if (getQ().getType().getElementType() == result || is_recipe(scaling_or_default(*this, defaults))) return;
  mlir::OpBuilder builder(*this);
  for (mlir::OpOperand* operand : {&getQMutable(), &getKMutable(), &getVMutable()})
    operand->set(
        mlir::arith::ExtFOp::create(builder, getLoc(), tensor_type(operand->get()).clone(result), operand->get()));
}

LogicalResult AttentionOp::apply_defaults(const Defaults& defaults) {
  apply_scaling_default(*this, defaults);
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
  if (operand_with(*this, "lengths"))
    launch.bad_index = "kc.attention: length {place} is negative, or more than the keys that k holds";
  if (operand_with(*this, "query_lengths"))
    launch.bad_offset = "kc.attention: query length {place} is negative, or more than the queries that q holds";
  if (!launch.bad_index.empty() || !launch.bad_offset.empty()) launch.counters = lowerer.counters();
  lowerer.builder.launch(kAttention, std::move(attributes), std::move(launch));
}

}  // namespace kernelc::ir
