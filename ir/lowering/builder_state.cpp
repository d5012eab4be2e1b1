#include "ir/lowering/builder_state.hpp"

#include <numeric>

namespace kernelc::ir {
namespace {

using plan::ValueId;

struct Needs {
  void name(const Shape& expressions) {
    for (const plan::Expression& expression : expressions) add_named(expression, values);
  }

  void operator()(const plan::Require& step) {
    name({step.left, step.right});
    for (const plan::Require::Shown& shown : step.shown) values.push_back(shown.value);
  }
  void operator()(const plan::Allocate& step) { name(step.shape); }
  void operator()(const plan::Release& step) { values.push_back(step.value); }
  void operator()(const plan::Part& step) {
    values.push_back(step.source);
    for (const Shape* sizes : {&step.offsets, &step.sizes, &step.steps}) name(*sizes);
  }
  void operator()(const plan::Launch& step) {
    values = step.inputs;
    values.insert(values.end(), step.outputs.begin(), step.outputs.end());
    name(step.parameters);
  }
  void operator()(const plan::Select& step) {
    for (const plan::Select::Alternative& alternative : step.alternatives) {
      add_named(alternative.seconds, values);
      if (alternative.bound) values.push_back(*alternative.bound);
    }
  }
  void operator()(const plan::Tile& step) {
    for (const plan::Tile::Axis& axis : step.axes) add_named(axis.extent, values);
    for (const plan::Tile::Slice& slice : step.slices) values.push_back(slice.source);
  }
  void operator()(const plan::Loop& step) {
    name({step.count});
    if (step.condition) values.push_back(*step.condition);
    for (const plan::Loop::Carried& carried : step.carried)
      values.insert(values.end(), {carried.current, carried.next});
  }
  void operator()(const plan::Branch& step) {
    name({step.test});
    if (step.condition) values.push_back(*step.condition);
  }
  void operator()(const plan::Assert& step) { values.push_back(step.condition); }
  template <class Step>
  void operator()(const Step& step) {
    values.push_back(step.source);
    if constexpr (requires { step.shape; }) name(step.shape);
  }

  std::vector<ValueId> values;
};

}  // namespace

ValueId BuilderState::add_value(plan::Type type, Value value) {
  type.rank = static_cast<int32_t>(value.shape.size());
  function.values.push_back(type);
  values.push_back(std::move(value));
  return static_cast<ValueId>(values.size() - 1);
}

ValueId BuilderState::owner(ValueId value) const {
  while (const std::optional<ValueId> source = values[value].source) value = *source;
  return value;
}

std::vector<int32_t> row_major(size_t rank) {
  std::vector<int32_t> order(rank);
  std::iota(order.begin(), order.end(), 0);
  return order;
}

std::optional<ValueId> defined_by(const plan::Step& step) {
  if (std::holds_alternative<plan::Release>(step.action)) return std::nullopt;
  std::optional<ValueId> defined;
  std::visit(
      [&](const auto& action) {
        if constexpr (requires { action.value; }) defined = action.value;
      },
      step.action);
  return defined;
}

std::vector<ValueId> needed_by(const plan::Step& step) {
  Needs needs;
  std::visit(needs, step.action);
  return std::move(needs.values);
}

void add_named(const plan::Expression& expression, std::vector<ValueId>& values) {
  using enum plan::Expression::Kind;
  for_each_leaf(expression, [&](const plan::Expression& leaf) {
    if (leaf.kind == kExtent || leaf.kind == kOrigin || leaf.kind == kScalar || leaf.kind == kBound)
      values.push_back(leaf.value);
  });
}

}  // namespace kernelc::ir
