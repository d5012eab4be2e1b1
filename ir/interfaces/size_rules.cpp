#include "ir/interfaces/size_rules.hpp"

#include <fmt/format.h>
#include <llvm/ADT/TypeSwitch.h>
#include <mlir/Dialect/Arith/IR/Arith.h>
#include <mlir/Dialect/Tensor/IR/Tensor.h>

#include "ir/interfaces/shapes.hpp"
#include "ir/ops/core/tensor_ops.hpp"
#include "ir/ops/experts/expert_ops.hpp"
#include "ir/ops/quantize/scaled_ops.hpp"
#include "numerics/experts/routing.hpp"

namespace kernelc::ir {
namespace {

using mlir::Operation;
using mlir::Value;
using Relation = plan::Require::Relation;

constexpr int64_t kLargestHead = 256;

// The number of blocks along an axis of a tensor or, with no tensor, `block` itself.
struct BlockCount {
  const char* role = "";
  Value tensor;
  int64_t axis = 0;
  int64_t block = 1;
  int64_t more = 0;  // is added, where a block is 1

  std::optional<int64_t> fixed() const {
    if (!tensor) return block;
    if (block == 0) return 1;
    const int64_t size = tensor_type(tensor).getDimSize(axis);
    if (mlir::ShapedType::isDynamic(size)) return std::nullopt;
    return llvm::divideCeilSigned(size, block) + more;
  }
};

struct Rule {
  BlockCount left;
  BlockCount right;
  std::string fault;  // with {left} and {right}
  Relation relation = Relation::kEqual;
};
using Rules = std::vector<Rule>;

Rule same(const BlockCount& left, const BlockCount& right, std::string_view fault) {
  return {left, right, fmt::format("{}: {} has {{left}} and {} has {{right}}", fault, left.role, right.role)};
}

Rules rules_of(GemmOp op) {
  Rules rules;
  for (const auto& [left, left_axis, right, right_axis, fault] : Product(op).agreements()) {
    if (left.axes.at(left_axis) < 0) continue;
    rules.push_back(same({left.role, left.value, left.axes.at(left_axis)},
                         {right.role, right.value, right.axes.at(right_axis)}, fault));
  }
  return rules;
}

Rules rules_of(AttentionOp op) {
  const auto q = [&](int axis) { return BlockCount{"q", op.getQ(), axis}; };
  const auto k = [&](int axis) { return BlockCount{"k", op.getK(), axis}; };
  const auto v = [&](int axis) { return BlockCount{"v", op.getV(), axis}; };
  Rules rules{same(q(0), k(0), "batch sizes differ"),
              same(q(0), v(0), "batch sizes differ"),
              same(k(1), v(1), "the numbers of heads differ"),
              {q(1), k(1), "q has {left} heads, which is no multiple of k's {right}", Relation::kMultipleOf},
              same(k(2), v(2), "the numbers of keys differ"),
              same(q(3), k(3), "head sizes differ")};
  for (const BlockCount& head : {q(3), k(3), v(3)}) {
    rules.push_back({head,
                     {.block = kLargestHead},
                     fmt::format("{}'s head size is {{left}}, and the largest is {{right}}", head.role),
                     Relation::kAtMost});
  }
  if (const Value sinks = operand_with(op, "sinks"))
    rules.push_back(same(q(1), {"sinks", sinks}, "each head needs one sink"));
  for (const char* name : {"lengths", "query_lengths"}) {
    if (const Value lengths = operand_with(op, name))
      rules.push_back(same(q(0), {name, lengths}, "each sequence needs one length"));
  }
  for (const BlockCount& size : {q(0), q(1), q(2), v(3)})
    rules.push_back({size, {"the result", op.getResult(), size.axis}, declared_size_rule(size.axis)});
  return rules;
}

// `given` is the operand that has the data's shape.
Rules rules_of_blocks(BlockCount given, Value scales, const std::vector<int64_t>& block, Value result) {
  Rules rules;
  for (const auto [axis, size] : llvm::enumerate(block)) {
    given.axis = static_cast<int64_t>(axis);
    rules.push_back({given, {"the result", result, given.axis}, declared_size_rule(axis)});
    if (tensor_type(scales).getRank() == 0) continue;
    rules.push_back(
        {{given.role, given.tensor, given.axis, size},
         {"scales", scales, given.axis},
         fmt::format("along axis {}, blocks of {} need {{left}} scales, not {{right}}", axis, block_text(block))});
  }
  return rules;
}

Rules rules_of(QuantizeOp op) {
  return rules_of_blocks({"x", op.getX()}, op.getScales(), op.block_sizes(), op.getData());
}

Rules rules_of(DequantizeOp op) {
  return rules_of_blocks({"data", op.getData()}, op.getScales(), op.block_sizes(), op.getResult());
}

BlockCount number(int64_t value) { return {.block = value}; }

void add_result_rules(Rules& rules, const char* role, Value result, std::initializer_list<BlockCount> sizes) {
  for (int64_t axis = 0; const BlockCount& size : sizes) {
    rules.push_back({size, {role, result, axis}, declared_size_rule(axis)});
    ++axis;
  }
}

Rules rules_of(RouteOp op) {
  const BlockCount experts{"logits", op.getLogits(), 1};
  const int64_t picks = op.getTopK().value();
  const int64_t groups = op.getGroups().value_or(1);
  const int64_t top_groups = op.getTopGroups().value_or(1);
  Rules rules{{experts, number(numerics::kMostExperts), "it has {left} experts, and {right} is the most",
               Relation::kAtMost},
              {number(picks), experts, "top_k is {left}, but there are {right} experts", Relation::kAtMost}};
  if (groups > 1) {
    rules.push_back(
        {experts, number(groups), "{left} experts don't make {right} equal groups", Relation::kMultipleOf});
    rules.push_back({number(llvm::divideCeilSigned(picks, top_groups)),
                     {"logits", op.getLogits(), 1, groups},
                     "top_k and top_groups need groups of {left} experts, but each has {right}",
                     Relation::kAtMost});
  }
  if (op.getBias()) rules.push_back(same(experts, {"bias", op.getBias()}, "each expert needs one bias"));
  add_result_rules(rules, "weights", op.getWeights(), {{"logits", op.getLogits()}, number(picks)});
  add_result_rules(rules, "experts", op.getExperts(), {{"logits", op.getLogits()}, number(picks)});
  return rules;
}

// The sizes of its rows are required when they are lowered.
Rules rules_of(DispatchOp op) {
  const BlockCount tokens{"experts", op.getExperts()};
  Rules rules{same({"x", op.getX()}, tokens, "the numbers of tokens differ")};
  add_result_rules(rules, "offsets", op.getOffsets(), {number(op.getNumExperts().value() + 1)});
  add_result_rules(rules, "slots", op.getSlots(), {tokens, {"experts", op.getExperts(), 1}});
  return rules;
}

Rules rules_of(GroupedGemmOp op) {
  const BlockCount groups{"w", op.getW()};
  const BlockCount columns{"w", op.getW(), op.column_axis()};
  Rules rules{same({"rows", op.getRows(), 1}, {"w", op.getW(), 3 - columns.axis}, "inner sizes differ"),
              {number(1), groups, "w must have a group", Relation::kAtMost},
              {{"w", op.getW(), 0, 1, 1},
               {"offsets", op.getOffsets()},
               "w's groups need {left} offsets, from 0 to the end of the last, not {right}"}};
  if (op.getBias()) {
    rules.push_back(same(groups, {"bias", op.getBias()}, "the numbers of groups differ"));
    rules.push_back(same(columns, {"bias", op.getBias(), 1}, "the numbers of columns differ"));
  }
  add_result_rules(rules, "the result", op.getResult(), {{"rows", op.getRows()}, columns});
  return rules;
}

Rules rules_of(CombineOp op) {
  const BlockCount tokens{"slots", op.getSlots()};
  Rules rules{same(tokens, {"weights", op.getWeights()}, "the numbers of tokens differ"),
              same({"slots", op.getSlots(), 1}, {"weights", op.getWeights(), 1}, "the numbers of picks differ")};
  add_result_rules(rules, "the result", op.getResult(), {tokens, {"rows", op.getRows(), 1}});
  return rules;
}

// A result's `?` is whatever the operands make it.
Rules binding_rules(Operation* op) {
  Rules rules =
      llvm::TypeSwitch<Operation*, Rules>(op)
          .Case<GemmOp, AttentionOp, QuantizeOp, DequantizeOp, RouteOp, DispatchOp, GroupedGemmOp, CombineOp>(
              [](auto known) { return rules_of(known); });
  std::erase_if(rules,
                [&](const Rule& rule) { return !rule.right.fixed() && rule.right.tensor.getDefiningOp() == op; });
  return rules;
}

Value spell(mlir::OpBuilder& builder, mlir::Location place, const BlockCount& size) {
  const auto constant = [&](int64_t number) -> Value {
    return mlir::arith::ConstantOp::create(builder, place, builder.getIndexAttr(number));
  };
  if (const std::optional<int64_t> fixed = size.fixed()) return constant(*fixed);
  const Value extent = mlir::tensor::DimOp::create(builder, place, size.tensor, size.axis);
  if (size.more != 0) return mlir::arith::AddIOp::create(builder, place, extent, constant(size.more));
  return size.block == 1 ? extent : mlir::arith::CeilDivSIOp::create(builder, place, extent, constant(size.block));
}

}  // namespace

mlir::LogicalResult verify_size_rules(Operation* op) {
  for (const auto& [left, right, fault, relation] : binding_rules(op)) {
    const std::optional<int64_t> one = left.fixed();
    const std::optional<int64_t> other = right.fixed();
    if (!one || !other) continue;
    const std::optional<std::string> broken = fault_in_constants({whole(*one), whole(*other), fault, {}, relation});
    if (!broken) continue;
    mlir::InFlightDiagnostic error = error_at(op) << *broken;
    for (const char* joint = ": "; const BlockCount& size : {left, right}) {
      if (size.tensor) error << std::exchange(joint, " and ") << size.role << " is " << size.tensor.getType();
    }
    return error;
  }
  return mlir::success();
}

void require_size_rules(Operation* op) {
  mlir::OpBuilder builder(op);
  for (const auto& [left, right, fault, relation] : binding_rules(op)) {
    if (left.fixed() && right.fixed()) continue;
    const Value one = spell(builder, op->getLoc(), left);
    const Value other = spell(builder, op->getLoc(), right);
    require_for(op, one, relation, other, fault);
  }
}

void require_for(Operation* op, Value left, Relation relation, Value right, std::string_view fault) {
  mlir::OpBuilder builder(op);
  RequireOp::create(builder, op->getLoc(), left, right,
                    llvm::StringRef(kRelationWords.at(static_cast<size_t>(relation))),
                    fmt::format("{}: {}", op->getName().getStringRef().str(), fault));
}

}  // namespace kernelc::ir
