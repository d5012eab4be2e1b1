#include "ir/lowering/function_builder.hpp"

#include <algorithm>
#include <set>
#include <utility>

#include <kernelc/elements.hpp>

namespace kernelc::ir {
namespace {

const PlanOp kCopy("copy", memory_bound);

}  // namespace

using plan::ValueId;

ValueId FunctionBuilder::add_value(plan::Type type, Shape shape, Progress progress) {
  progress_.push_back(progress);
  return state_.add_value(type, {.shape = std::move(shape), .in_workspace = progress.awaited});
}

ValueId FunctionBuilder::add_given(plan::Type type, Shape shape) { return add_value(type, std::move(shape), {}); }

ValueId FunctionBuilder::add_argument(std::string name, plan::Type type, const std::vector<int64_t>& sizes) {
  const ValueId value = next_value();
  Shape shape;
  for (const int64_t size : sizes) {
    const auto axis = static_cast<int32_t>(shape.size());
    shape.push_back(size == plan::kDynamic ? plan::extent(value, axis) : whole(size));
  }
  add_given(type, std::move(shape));
  state_.values[value].argument = function().arguments.size();
  function().arguments.push_back({std::move(name), value, sizes});
  return value;
}

ValueId FunctionBuilder::add_constant(kc_element element, const std::vector<int64_t>& sizes, plan::Bits bits) {
  Shape shape(sizes.size());
  std::ranges::transform(sizes, shape.begin(), whole);
  const ValueId value = add_given({KC_OPERAND_TENSOR, element}, std::move(shape));
  set_order(value, row_major(sizes.size()));
  function().constants.push_back({value, sizes, std::move(bits)});
  return value;
}

ValueId FunctionBuilder::add_state(std::string name, int64_t length) {
  function().states.push_back({std::move(name), next_value(), length});
  return add_given({KC_OPERAND_TENSOR, KC_ELEMENT_F32}, {whole(length)});
}

ValueId FunctionBuilder::declare(plan::Type type, Shape shape) {
  return add_value(type, std::move(shape), {open_.size() - 1, true});
}

void FunctionBuilder::add_result(plan::Parameter result) {
  BuilderState::Value& value = state_.values.at(result.value);
  value.in_workspace = false;
  if (result.alias) value.source = function().arguments.at(*result.alias).value;
  allocate(result.value);
  function().results.push_back(std::move(result));
}

void FunctionBuilder::set_operands(ValueId value, std::vector<BuilderState::Operand> operands) {
  state_.values.at(value).operands = std::move(operands);
}

ValueId FunctionBuilder::add_view(ValueId source, Shape shape, plan::Step step) {
  allocate(source);
  const ValueId value = add_value(type(source), std::move(shape), {open_.size() - 1});
  state_.values[value].source = source;
  state_.values[value].view = step;
  add(std::move(step));
  return value;
}

ValueId FunctionBuilder::view(ValueId source, std::vector<int32_t> axes) {
  Shape viewed;
  for (const int32_t axis : axes) viewed.push_back(axis == plan::kNoAxis ? whole(1) : shape(source).at(axis));
  return add_view(source, std::move(viewed), {plan::View{next_value(), source, std::move(axes)}});
}

ValueId FunctionBuilder::broadcast(ValueId source, const Shape& shape) {
  return add_view(source, shape, {plan::Broadcast{next_value(), source, shape}});
}

ValueId FunctionBuilder::part(ValueId source, Shape offsets, const Shape& sizes, Shape steps) {
  return add_view(source, sizes, {plan::Part{next_value(), source, std::move(offsets), sizes, std::move(steps)}});
}

std::vector<ValueId> FunctionBuilder::pieces(ValueId source, int32_t axis, const Shape& sizes) {
  Shape piece = shape(source);
  Shape offsets(piece.size(), whole(0));
  std::vector<ValueId> values;
  for (const plan::Expression& size : sizes) {
    piece[axis] = size;
    values.push_back(part(source, offsets, piece, Shape(piece.size(), whole(1))));
    state_.values.back().first_piece = values.front();
    offsets[axis] = sum(offsets[axis], size);
  }
  return values;
}

ValueId FunctionBuilder::component(ValueId source, bool imaginary) {
  const ValueId value = add_view(source, shape(source), {plan::Component{next_value(), source, imaginary}});
  function().values[value].element = part_element(type(source).element);
  return value;
}

ValueId FunctionBuilder::reshape(ValueId source, Shape shape, std::string location) {
  plan::Steps fallback;
  if (merges_axes(this->shape(source), shape)) {
    const ValueId spare = declare_like(source);
    set_order(spare, row_major(type(spare).rank));
    allocate(spare);
    fallback = collect([&] { copy(source, spare, std::move(location)); });
  }
  plan::Step step{plan::Reshape{next_value(), source, shape, std::move(fallback)}};
  return add_view(source, std::move(shape), std::move(step));
}

ValueId FunctionBuilder::slice(plan::Tile& tile, ValueId source, std::vector<int32_t> axes) {
  allocate(source);
  const ValueId value = next_value();
  Shape sliced = shape(source);
  for (size_t axis = 0; axis < axes.size(); ++axis) {
    if (axes[axis] != plan::kNoAxis) sliced[axis] = plan::extent(value, static_cast<int32_t>(axis));
  }
  tile.slices.push_back({value, source, std::move(axes)});
  add_value(type(source), std::move(sliced), {open_.size()});
  state_.values[value].source = source;
  state_.values[value].is_tile = true;
  return value;
}

void FunctionBuilder::allocate(ValueId value, int32_t op, int32_t output) {
  Progress& progress = progress_.at(value);
  if (!std::exchange(progress.awaited, false)) return;
  if (progress.list == once_in_) ++progress.list;
  open_.at(progress.list).unchecked.push_back({plan::Allocate{value, shape(value), op, output}});
}

void FunctionBuilder::launch(const PlanOp& launched, plan::Attributes attributes, plan::Launch launch) {
  plan::Op op{std::string(launched.name()), std::move(attributes)};
  // Every plugin has copies.
  if (&launched != &kCopy) op.handover = cpu_fallback_;
  for (const ValueId value : launch.inputs) op.inputs.push_back(type(value));
  for (const ValueId value : launch.outputs) op.outputs.push_back(type(value));
  launch.op = static_cast<int32_t>(state_.ops.size());
  state_.ops.push_back(std::move(op));

  for (size_t i = 0; i < launch.outputs.size(); ++i)
    allocate(launch.outputs[i], launch.op, static_cast<int32_t>(i));
  add({std::move(launch)});
}

void FunctionBuilder::with_cpu_fallback(std::optional<std::string> reason, const std::function<void()>& write) {
  std::swap(cpu_fallback_, reason);
  write();
  std::swap(cpu_fallback_, reason);
}

ValueId FunctionBuilder::copy(ValueId source, ValueId destination, std::string location) {
  set_operands(destination, {{source, true}});
  launch(kCopy, {}, {.inputs = {source}, .outputs = {destination}, .location = std::move(location)});
  return destination;
}

void FunctionBuilder::require(plan::Require require) {
  const auto is_nested = [&](const plan::Require::Shown& shown) { return progress_.at(shown.value).list > scope_; };
  if (std::ranges::any_of(require.shown, is_nested)) require.shown.clear();
  for (const plan::Require::Shown& shown : require.shown) allocate(shown.value);
  if (require.shown.empty()) {
    const std::vector<ValueId> named = needed_by({require});
    for (const ValueId value : std::set(named.begin(), named.end())) {
      const std::optional<size_t> argument = state_.values[value].argument;
      if (argument && type(value).kind != KC_OPERAND_SCALAR)
        require.shown.push_back({function().arguments[*argument].name, value});
    }
  }
  // Copy elision may make an earlier value a view that is valid only if this holds, so it goes as early as it can.
  const bool can_go_early = std::ranges::all_of(
      needed_by({require}), [&](ValueId value) { return state_.values[value].argument.has_value(); });
  OpenList& list = open_.at(scope_);
  (can_go_early ? list.checked : list.whole()).push_back({std::move(require)});
}

plan::Steps FunctionBuilder::collect(const std::function<void()>& write) {
  open_.emplace_back();
  write();
  plan::Steps steps = std::move(open_.back().whole());
  open_.pop_back();
  return steps;
}

plan::Steps FunctionBuilder::scope(const std::function<void()>& write) {
  const size_t outer = std::exchange(scope_, open_.size());
  plan::Steps steps = collect(write);
  scope_ = outer;
  if (scope_pass) scope_pass(state_, steps);
  progress_.resize(state_.values.size());
  return steps;
}

void FunctionBuilder::once(ValueId source, const std::function<void()>& write) {
  once_in_ = open_.size() - 1;
  plan::Steps steps = collect(write);
  once_in_.reset();
  add({plan::Once{source, std::move(steps)}});
}

BuilderState& FunctionBuilder::close() {
  function().steps = std::move(open_.front().whole());
  return state_;
}

}  // namespace kernelc::ir
