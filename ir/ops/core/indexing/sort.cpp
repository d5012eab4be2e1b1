// kc.sort and kc.top_k. Both become the plan's `sort`, whose outputs say how many elements it keeps.
#include <fmt/format.h>

#include <kernelc/elements.hpp>

#include "ir/dialect/axis.hpp"
#include "ir/dialect/verifiers.hpp"
#include "ir/lowering/lowering.hpp"
#include "ir/ops/core/indexing/sort.td.hpp"
#include "numerics/functions/sort_order.hpp"

namespace kernelc::ir {
namespace {

// x is read once. What is kept of a long row is then moved once for each byte of its keys, as items of two words.
LaunchCost cost_of_sort(const LaunchView& launch) {
  constexpr int64_t kLongestOnChip = 2048;
  const int key_bytes = element_bytes(launch.op.inputs[0].element);
  const Shape& kept = launch.outputs[0].shape;
  const plan::Expression is_long =
      plan::combine(plan::Expression::Kind::kLess, whole(kLongestOnChip), kept.at(launch.integer("axis")));
  // A pass reads the items to count them, and reads and writes them to move them.
  const double bytes_of_each = 3.0 * key_bytes * 2 * std::max(key_bytes, 4);
  const plan::Expression moved = plan::as_real(is_long * product(kept));
  LaunchCost cost{.bytes = launch.bytes() + moved * plan::constant(bytes_of_each)};
  // Instructions for each place that is kept.
  constexpr double kOnChip = 420;
  constexpr double kEachPass = 230;
  cost.arithmetic.add({std::max(kEachPass * key_bytes - kOnChip, 0.0)}, moved);
  return std::move(cost).with({kOnChip}, kept);
}

const PlanOp kSort("sort", cost_of_sort);

template <class Op>
int64_t sorted_axis(Op op) {
  return axis_from_start(op.getAxis(), op.getX());
}

template <class Op>
mlir::LogicalResult verify_sort(Op op) {
  return mlir::success(succeeded(verify_axis(op, op.getAxis(), "x", op.getX())) &&
                       succeeded(verify_same_element(op, "x", op.getX())));
}

template <class Op>
void give_sorted_shapes(SizeRules& rules, Op op, plan::Expression kept) {
  rules.require(rules.of("x", op.getX(), op.getAxis()), Relation::kAtMost, numerics::kLongestSortedRow,
                "the axis has {left} elements, and at most {right} can be sorted");
  Shape shape = rules.of(op.getX());
  shape[sorted_axis(op)] = std::move(kept);
  rules.result(op.getValues(), shape);
  rules.result(op.getIndices(), shape);
}

template <class Op>
void lower_sort(Lowerer& lowerer, Op op, bool descending) {
  plan::Launch launch{.inputs = {lowerer.id(op.getX())}, .location = short_place_of(op)};
  for (const mlir::Value result : op->getResults()) {
    if (!result.use_empty()) launch.outputs.push_back(lowerer.id(result));
  }
  if (launch.outputs.empty()) return;
  lowerer.builder.launch(kSort,
                         {{"axis", sorted_axis(op)},
                          {"descending", int64_t{descending}},
                          {"with_values", int64_t{!op.getValues().use_empty()}},
                          {"with_indices", int64_t{!op.getIndices().use_empty()}}},
                         std::move(launch));
}

}  // namespace

// ---- kc.sort ----

mlir::LogicalResult SortOp::verify() { return verify_sort(*this); }

void SortOp::sizes(SizeRules& rules) { give_sorted_shapes(rules, *this, rules.of("x", getX(), getAxis()).value); }

void SortOp::lower(Lowerer& lowerer) { lower_sort(lowerer, *this, getDescending()); }

// ---- kc.top_k ----

mlir::LogicalResult TopKOp::verify() {
  if (getK() && getCount()) return error_at(*this) << "k is given twice: as an attribute, and as an operand";
  if (!getK() && !getCount())
    return error_at(*this) << "it needs k, as an attribute or as an operand of type index";
  return verify_sort(*this);
}

void TopKOp::sizes(SizeRules& rules) {
  const plan::Expression k = getCount() ? rules.integer(getCount()) : whole(*getK());
  rules.require(0, Relation::kAtMost, k, "k is {right}, which is negative");
  rules.require(k, Relation::kAtMost, rules.of("x", getX(), getAxis()),
                fmt::format("k is {{left}}, but x has only {{right}} elements along axis {}", sorted_axis(*this)));
  give_sorted_shapes(rules, *this, k);
}

void TopKOp::lower(Lowerer& lowerer) { lower_sort(lowerer, *this, getLargest()); }

}  // namespace kernelc::ir
