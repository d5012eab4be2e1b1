// kc.scatter and kc.scatter_elements. Both become a copy of x, which the plan's `scatter_into` updates in place.
// Copy elision removes the copy where x may be overwritten.
#include <fmt/format.h>

#include <kernelc/elements.hpp>

#include <algorithm>
#include <numeric>
#include <span>

#include "ir/dialect/axis.hpp"
#include "ir/dialect/complex.hpp"
#include "ir/dialect/verifiers.hpp"
#include "ir/lowering/lowering.hpp"
#include "ir/ops/core/indexing/scatter.td.hpp"
#include "numerics/functions/sort_order.hpp"

namespace kernelc::ir {
namespace {

// Each update is read, and at worst reads and writes an element of its own. The rest of the output costs nothing.
LaunchCost cost_of_scatter(const LaunchView& launch) {
  const auto bytes_of_input = [&](size_t input, int times) {
    return plan::as_real(product(launch.input(input))) *
           plan::constant(times * element_bytes(launch.op.inputs[input].element));
  };
  return {.bytes = bytes_of_input(0, 1) + bytes_of_input(1, launch.text("kind") == "set" ? 2 : 3)};
}

const PlanOp kScatterInto("scatter_into", cost_of_scatter);

template <class Op>
int32_t scattered_axis(Op op) {
  return static_cast<int32_t>(axis_from_start(op.getAxis(), op.getX()));
}

// The shape of x, with these sizes in place of the axis.
Shape with_sizes_at(Shape shape, int32_t axis, const Shape& sizes) {
  shape.insert(shape.erase(shape.begin() + axis), sizes.begin(), sizes.end());
  return shape;
}

// `rank` is that of the shape to which the updates are broadcast.
template <class Op>
mlir::LogicalResult verify_scatter(Op op, int64_t rank) {
  if (failed(verify_axis(op, op.getAxis(), "x", op.getX()))) return mlir::failure();
  const mlir::RankedTensorType updates = op.getUpdates().getType();
  if (updates.getElementType() != op.getX().getType().getElementType())
    return error_at(op) << "x is " << op.getX().getType() << ", so the updates can't be " << updates;
  if (is_complex(updates) && op.getKind() != ScatterKind::kSet && op.getKind() != ScatterKind::kAdd)
    return error_at(op) << "kind " << op.getKindAttr() << " does not take complex numbers, which have no order";
  if (updates.getRank() > rank) {
    return error_at(op) << "the updates may have rank " << rank << " at most, since x is " << op.getX().getType()
                        << " and the indices are " << op.getIndices().getType() << ", but they are " << updates;
  }
  if (rank > KC_PLUGIN_MAX_RANK) {
    return error_at(op) << "x and the indices call for updates with " << rank << " axes, and a tensor may have "
                        << KC_PLUGIN_MAX_RANK;
  }
  return verify_same_element(op, "x", op.getX());
}

// `indexed` are the sizes that the indices put in place of the axis.
template <class Op>
void require_updates(SizeRules& rules, Op op, const Shape& indexed) {
  const Shape x = rules.of(op.getX());
  const Shape wanted = with_sizes_at(x, scattered_axis(op), indexed);
  const Shape given = rules.of(op.getUpdates());
  for (size_t axis = 0; axis < given.size(); ++axis) {
    rules.require({given[axis], "updates", op.getUpdates()}, Relation::kEqualOrOne,
                  wanted[wanted.size() - given.size() + axis],
                  fmt::format("along their axis {}, the updates have size {{left}}, but x and the indices call for "
                              "{{right}} or 1",
                              axis));
  }
  rules.require({product(indexed), "indices", op.getIndices()}, Relation::kAtMost, numerics::kLongestSortedRow,
                "there are {left} indices for the axis, and there may be {right} at most");
  // Nothing is launched for an empty result, so no kernel would find that every index is out of range.
  const Size extent = rules.of("x", op.getX(), op.getAxis());
  if (!is_constant(extent.value) || extent.value.integer == 0) {
    rules.require(plan::min(product(rules.of(op.getIndices())), whole(1)), Relation::kAtMost, extent,
                  "index 0 is out of range, since x has size {right} along the axis");
  }
  rules.result(op.getResult(), x);
}

// The axes of a view with that rank, in which the source's axes come from `first` on.
std::vector<int32_t> axes_placed_at(int32_t first, int32_t count, size_t rank) {
  std::vector<int32_t> axes(rank, plan::kNoAxis);
  std::iota(axes.begin() + first, axes.begin() + first + count, 0);
  return axes;
}

// An operand that shows x's memory is copied, so that x can still be updated in place.
template <class Op>
plan::ValueId apart_from_x(Lowerer& lowerer, Op op, mlir::Value operand) {
  FunctionBuilder& builder = lowerer.builder;
  const plan::ValueId value = lowerer.id(operand);
  if (builder.owner(value) != builder.owner(lowerer.id(op.getX()))) return value;
  return builder.copy(value, builder.declare_like(value), short_place_of(op));
}

// The indices have x's rank, and the updates that or less.
template <class Op>
void launch_scatter(Lowerer& lowerer, Op op, plan::ValueId indices, plan::ValueId updates) {
  FunctionBuilder& builder = lowerer.builder;
  const int32_t axis = scattered_axis(op);
  const Shape shape = with_sizes_at(lowerer.shape(op.getX()), axis, {builder.shape(indices)[axis]});
  if (builder.shape(updates) != shape) updates = builder.broadcast(updates, shape);
  const plan::ValueId result = builder.copy(lowerer.id(op.getX()), lowerer.id(op.getResult()), short_place_of(op));
  builder.launch(kScatterInto, {{"axis", int64_t{axis}}, {"kind", std::string(spelling(op.getKind()))}},
                 {.inputs = {indices, updates},
                  .outputs = {result},
                  .location = short_place_of(op),
                  .counters = lowerer.counters(),
                  .bad_index = fmt::format("{}: index {{place}} is out of range", source_name(op))});
}

// Gives the updates one axis for all those of the indices. They have their full rank, but may have sizes of 1.
plan::ValueId merge_indexed_axes(FunctionBuilder& builder, plan::ValueId updates, int32_t axis,
                                 const Shape& indexed, const std::string& location) {
  Shape shape = builder.shape(updates);
  const std::span own = std::span(shape).subspan(axis, indexed.size());
  if (std::ranges::all_of(own, is_one)) {
    std::vector<int32_t> axes = row_major(shape.size());
    axes.insert(axes.erase(axes.begin() + axis, axes.begin() + axis + std::ssize(indexed)), plan::kNoAxis);
    return builder.view(updates, std::move(axes));
  }
  std::ranges::copy(indexed, own.begin());
  if (builder.shape(updates) != shape) updates = builder.broadcast(updates, shape);
  shape.insert(shape.erase(shape.begin() + axis, shape.begin() + axis + std::ssize(indexed)), product(indexed));
  return builder.reshape(updates, std::move(shape), location);
}

}  // namespace

// ---- kc.scatter ----

mlir::LogicalResult ScatterOp::verify() {
  return verify_scatter(*this, getX().getType().getRank() - 1 + getIndices().getType().getRank());
}

void ScatterOp::sizes(SizeRules& rules) { require_updates(rules, *this, rules.of(getIndices())); }

mlir::Value ScatterOp::updated() { return getX(); }

void ScatterOp::lower(Lowerer& lowerer) {
  FunctionBuilder& builder = lowerer.builder;
  const int32_t axis = scattered_axis(*this);
  const size_t rank = lowerer.shape(getX()).size();
  const Shape indexed = lowerer.shape(getIndices());
  plan::ValueId indices = apart_from_x(lowerer, *this, getIndices());
  plan::ValueId updates = apart_from_x(lowerer, *this, getUpdates());
  if (indexed.size() != 1) {
    const auto full_rank = static_cast<int32_t>(rank - 1 + indexed.size());
    const int32_t own_rank = builder.type(updates).rank;
    if (own_rank < full_rank)
      updates = builder.view(updates, axes_placed_at(full_rank - own_rank, own_rank, full_rank));
    updates = merge_indexed_axes(builder, updates, axis, indexed, short_place_of(*this));
    indices = builder.reshape(indices, {product(indexed)}, short_place_of(*this));
  }
  launch_scatter(lowerer, *this, builder.view(indices, axes_placed_at(axis, 1, rank)), updates);
}

// ---- kc.scatter_elements ----

mlir::LogicalResult ScatterElementsOp::verify() {
  const int64_t rank = getX().getType().getRank();
  if (getIndices().getType().getRank() == rank) return verify_scatter(*this, rank);
  return error_at(*this) << "x and the indices must have one rank, but are " << getX().getType() << " and "
                         << getIndices().getType();
}

void ScatterElementsOp::sizes(SizeRules& rules) {
  for (int64_t axis = 0; axis < getX().getType().getRank(); ++axis) {
    if (axis == scattered_axis(*this)) continue;
    rules.require(
        rules.of("indices", getIndices(), axis), Relation::kEqualOrOne, rules.of("x", getX(), axis),
        fmt::format("along axis {}, the indices have size {{left}}, but x calls for {{right}} or 1", axis));
  }
  require_updates(rules, *this, {rules.of("indices", getIndices(), getAxis()).value});
}

mlir::Value ScatterElementsOp::updated() { return getX(); }

void ScatterElementsOp::lower(Lowerer& lowerer) {
  const plan::ValueId indices = apart_from_x(lowerer, *this, getIndices());
  launch_scatter(lowerer, *this, indices, apart_from_x(lowerer, *this, getUpdates()));
}

}  // namespace kernelc::ir
