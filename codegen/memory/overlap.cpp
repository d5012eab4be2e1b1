#include "codegen/memory/overlap.hpp"

#include <algorithm>
#include <ranges>

namespace kernelc::codegen {
namespace {

using ir::BuilderState;
using ir::Shape;
using plan::ValueId;

bool shows_source_as_it_is(const BuilderState& state, ValueId id) {
  const BuilderState::Value& value = state.values[id];
  if (!value.source || value.is_tile) return false;
  if (!value.view) return true;
  const auto* view = state.view_of<plan::View>(id);
  return view != nullptr &&
         std::ranges::equal(view->axes, std::views::iota(0, state.function.values[view->source].rank));
}

bool are_equal(const Shape& one, const Shape& other) {
  return std::ranges::equal(
      one, other, [](const auto& left, const auto& right) { return ir::constant_difference(left, right) == 0; });
}

bool is_alike(const plan::View& one, const plan::View& other) { return one.axes == other.axes; }
bool is_alike(const plan::Component& one, const plan::Component& other) { return one.imaginary == other.imaginary; }
bool is_alike(const plan::Part& one, const plan::Part& other) {
  return are_equal(one.offsets, other.offsets) && are_equal(one.sizes, other.sizes) &&
         are_equal(one.steps, other.steps);
}
bool is_alike(const plan::Reshape& one, const plan::Reshape& other) {
  return one.copy.empty() && other.copy.empty() && one.shape == other.shape;
}

template <class View>
bool are_same(const BuilderState& state, ValueId one, ValueId other) {
  const View* left = state.view_of<View>(one);
  const View* right = state.view_of<View>(other);
  return left != nullptr && right != nullptr && is_alike(*left, *right) &&
         is_same_view(state, left->source, right->source);
}

bool ends_before(const plan::Part& one, const plan::Part& other) {
  for (size_t axis = 0; axis < one.sizes.size(); ++axis) {
    const plan::Expression last = one.offsets[axis] + (one.sizes[axis] - ir::whole(1)) * one.steps[axis];
    if (ir::constant_difference(other.offsets[axis], last) > 0) return true;
  }
  return false;
}

bool are_disjoint_parts(const BuilderState& state, ValueId one, ValueId other) {
  const auto* left = state.view_of<plan::Part>(one);
  const auto* right = state.view_of<plan::Part>(other);
  if (left == nullptr || right == nullptr || one == other) return false;
  const std::optional<ValueId> family = state.values[one].first_piece;
  if (family && family == state.values[other].first_piece) return true;
  return is_same_view(state, left->source, right->source) &&
         (ends_before(*left, *right) || ends_before(*right, *left));
}

// However two views of complex memory lie, no real part is an imaginary one.
bool are_other_components(const BuilderState& state, ValueId one, ValueId other) {
  const auto* left = state.view_of<plan::Component>(one);
  const auto* right = state.view_of<plan::Component>(other);
  return left != nullptr && right != nullptr && !is_alike(*left, *right);
}

}  // namespace

bool is_same_view(const BuilderState& state, ValueId one, ValueId other) {
  for (ValueId* value : {&one, &other}) {
    while (shows_source_as_it_is(state, *value)) *value = state.values[*value].source.value();
  }
  return one == other || are_same<plan::View>(state, one, other) || are_same<plan::Part>(state, one, other) ||
         are_same<plan::Reshape>(state, one, other) || are_same<plan::Component>(state, one, other);
}

bool are_disjoint(const BuilderState& state, ValueId one, ValueId other) {
  const std::vector<ValueId> others = lineage_of(state, other);
  return std::ranges::any_of(lineage_of(state, one), [&](ValueId left) {
    return std::ranges::any_of(others, [&](ValueId right) {
      return are_disjoint_parts(state, left, right) || are_other_components(state, left, right);
    });
  });
}

std::vector<ValueId> lineage_of(const BuilderState& state, ValueId value) {
  std::vector lineage{value};
  while (const std::optional<ValueId> source = state.values[lineage.back()].source) lineage.push_back(*source);
  return lineage;
}

}  // namespace kernelc::codegen
