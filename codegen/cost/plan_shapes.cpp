#include "codegen/cost/plan_shapes.hpp"

#include "ir/interfaces/shapes.hpp"

namespace kernelc::codegen {

using ir::Shape;
using plan::Expression;
using plan::ValueId;

PlanShapes::PlanShapes(const plan::Function& function) : values_(function.values.size()) {
  for (const plan::Parameter& argument : function.arguments) {
    note_argument(function.values[argument.value], argument.value, argument.shape);
    if (const auto entries = argument.entries) note_argument(function.values[*entries], *entries, {});
  }
  for (const plan::Constant& fixed : function.constants) {
    for (const int64_t size : fixed.shape) values_[fixed.value].shape.push_back(ir::whole(size));
  }
}

void PlanShapes::note_argument(const plan::Type& type, ValueId value, const std::vector<int64_t>& declared) {
  ir::Shape shape;
  for (int32_t axis = 0; axis < type.rank; ++axis) {
    const bool fixed = type.kind == KC_OPERAND_TENSOR && !declared.empty() && declared[axis] != plan::kDynamic;
    shape.push_back(fixed ? ir::whole(declared[axis]) : plan::extent(value, axis));
  }
  values_[value] = {shape, shape, value};
}

Expression PlanShapes::over_arguments(const Expression& size) const {
  return plan::Substitution([this](Expression leaf) {
    if (leaf.kind == Expression::Kind::kExtent) return values_[leaf.value].shape.at(leaf.axis);
    if (leaf.kind != Expression::Kind::kIteration) return leaf;
    indices_.at(leaf.axis).was_read = true;
    return indices_.at(leaf.axis).number;
  })(size);
}

void PlanShapes::enter(const plan::Loop& loop, std::optional<int64_t> iteration) {
  indices_.push_back({iteration ? ir::whole(*iteration)
                                : floor_divide(max(over_arguments(loop.count), ir::whole(0)), ir::whole(2))});
}

bool PlanShapes::leave() {
  const bool was_read = indices_.back().was_read;
  indices_.pop_back();
  return was_read;
}

void PlanShapes::give_shape(ValueId value, ir::Shape shape, std::optional<ValueId> source) {
  for (Expression& size : shape) size = over_arguments(size);
  values_[value] = {shape, shape, source ? values_[*source].argument : std::nullopt};
}

void PlanShapes::note(const plan::Step& step) {
  if (const auto* allocate = std::get_if<plan::Allocate>(&step.action)) {
    give_shape(allocate->value, allocate->shape, {});
  } else if (const auto* part = std::get_if<plan::Part>(&step.action)) {
    give_shape(part->value, part->sizes, part->source);
  } else if (const auto* reshape = std::get_if<plan::Reshape>(&step.action)) {
    give_shape(reshape->value, reshape->shape, reshape->source);
  } else if (const auto* broadcast = std::get_if<plan::Broadcast>(&step.action)) {
    give_shape(broadcast->value, broadcast->shape, broadcast->source);
    values_[broadcast->value].stored = values_[broadcast->source].stored;
  } else if (const auto* view = std::get_if<plan::View>(&step.action)) {
    Value viewed = values_[view->source];
    viewed.shape.clear();
    for (const int32_t axis : view->axes)
      viewed.shape.push_back(axis == plan::kNoAxis ? ir::whole(1) : values_[view->source].shape.at(axis));
    values_[view->value] = std::move(viewed);
  } else if (const auto* component = std::get_if<plan::Component>(&step.action)) {
    values_[component->value] = values_[component->source];
  } else if (const auto* tile = std::get_if<plan::Tile>(&step.action)) {
    for (const plan::Tile::Slice& slice : tile->slices) values_[slice.value] = values_[slice.source];
  }
}

}  // namespace kernelc::codegen
