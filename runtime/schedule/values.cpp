#include "runtime/schedule/values.hpp"

#include <algorithm>

#include <kernelc/elements.hpp>
#include "runtime/api/types.hpp"
#include "runtime/error.hpp"
#include "runtime/memory/layout.hpp"
#include "runtime/schedule/views.hpp"

namespace kernelc::runtime {
namespace {

using plan::ValueId;
using Memory = Placed::Memory;

// Far enough from overflow that a size can be rounded up, or added to another.
constexpr int64_t kLargestSize = int64_t{1} << 58;

bool holds(plan::Require::Relation relation, int64_t left, int64_t right) {
  using enum plan::Require::Relation;
  if (relation == kAtMost) return left <= right;
  if (relation == kMultipleOf) return right == 0 ? left == 0 : right == -1 || left % right == 0;
  return left == right || (relation == kEqualOrOne && left == 1);
}

void give_shapes(const plan::Steps& steps, Values& values) {
  for (const plan::Step& step : steps) {
    std::visit(
        [&](const auto& action) {
          if constexpr (requires { values.run(action); }) values.run(action);
          if constexpr (requires { values.give_shape(action); }) values.give_shape(action);
        },
        step.action);
    if (const auto* once = std::get_if<plan::Once>(&step.action)) give_shapes(once->steps, values);
  }
}

}  // namespace

Values::Values(const Function& function, std::span<const Given> arguments, bool keeping)
    : function_(function), arguments_(arguments), keeping_(keeping), values_(function.body().values.size()) {
  const plan::Function& body = function.body();
  for (size_t i = 0; i < arguments.size(); ++i) {
    values_[body.arguments[i].value] = {{arguments[i].operand, Memory::kArgument, i}};
    if (const auto entries = body.arguments[i].entries)
      values_[*entries] = {{arguments[i].entries, Memory::kEntries, i}};
  }
  for (size_t i = 0; i < body.constants.size(); ++i) {
    place_fixed(body.constants[i].value, body.constants[i].shape, Memory::kConstant, i);
  }
  for (size_t i = 0; i < body.states.size(); ++i) {
    place_fixed(body.states[i].value, {&body.states[i].length, 1}, Memory::kState, i);
  }
}

void Values::place_fixed(ValueId id, std::span<const int64_t> shape, Memory memory, size_t index) {
  const plan::Type& type = function_.body().values[id];
  Value& value = values_[id] = {{{sizeof(kc_operand), type.kind, type.element, type.rank}, memory, index}};
  std::ranges::copy(shape, value.operand.shape);
  make_row_major(value.operand);
}

bool Values::is_bound(ValueId value) const {
  const Value& held = values_[value];
  return keeping_ && (held.memory == Memory::kArgument || held.memory == Memory::kEntries) &&
         arguments_[held.index].bound;
}

bool Values::share_memory(const Placed& x, const Placed& y) const {
  const auto memory_of = [&](const Placed& placed) -> std::pair<Memory, size_t> {
    if (placed.memory != Memory::kResult) return {placed.memory, placed.index};
    const auto alias = function_.body().results[placed.index].alias;
    return {alias ? Memory::kArgument : Memory::kResult, alias.value_or(placed.index)};
  };
  return memory_of(x) == memory_of(y);
}

double Values::spec(const std::string& name) const {
  const auto found = function_.specs().specs.find(name);
  if (found == function_.specs().specs.end()) fail(KC_ERROR_INVALID_PROGRAM, "no device has a spec '{}'", name);
  return found->second;
}

int64_t Values::scalar(ValueId argument) const {
  const size_t index = values_[argument].index;
  const Given& given = arguments_[index];
  if (given.operand.data == nullptr) {
    fail(KC_ERROR_INVALID_VALUE, "sizes depend on argument '{}', so its value must be given, in host memory",
         function_.body().arguments[index].name);
  }
  const uint64_t bits = scalars_read_[index] = given.scalar[0];
  if (given.operand.element == KC_ELEMENT_I1) return (bits & UINT8_MAX) != 0 ? 1 : 0;
  const int unused = 64 - element_info(given.operand.element).bits;
  const uint64_t at_top = bits << unused;
  return is_unsigned_element(given.operand.element) ? static_cast<int64_t>(at_top >> unused)
                                                    : static_cast<int64_t>(at_top) >> unused;
}

int64_t Values::size(const plan::Expression& expression) const {
  const int64_t value = integer(expression);
  if (value >= 0 && value <= kLargestSize) return value;
  fail(KC_ERROR_INVALID_VALUE, "@{} meets a size that is out of range: {}", function_.body().name, value);
}

std::vector<int64_t> Values::sizes(const std::vector<plan::Expression>& expressions) const {
  std::vector<int64_t> all(expressions.size());
  std::ranges::transform(expressions, all.begin(), [&](const plan::Expression& each) { return size(each); });
  return all;
}

void Values::refuse_plan(std::string_view fault) const {
  fail(KC_ERROR_INVALID_PROGRAM, "the plan of @{} {}", function_.body().name, fault);
}

Values::Value& Values::give_shape(const plan::Allocate& step) {
  const plan::Type& type = function_.body().values[step.value];
  kc_operand operand{sizeof(kc_operand), type.kind, type.element, type.rank};
  std::ranges::copy(sizes(step.shape), operand.shape);
  return values_[step.value] = {{operand}};
}

std::string Values::show(const plan::Require::Shown& shown) const {
  const Value& value = values_[shown.value];
  const bool given = value.memory == Memory::kArgument || value.memory == Memory::kEntries;
  const std::string source = given ? arguments_[value.index].origin : "";
  return fmt::format("{} is {}{}", shown.role, operand_text(value.operand),
                     source.empty() ? "" : fmt::format(" ({})", source));
}

void Values::run(const plan::Require& step) const {
  const int64_t left = integer(step.left);
  const int64_t right = integer(step.right);
  if (holds(step.relation, left, right)) return;
  std::string message = filled_in(filled_in(step.message, "{left}", left), "{right}", right);
  for (size_t i = 0; i < step.shown.size(); ++i) {
    message += i == 0 ? ": " : i + 1 == step.shown.size() ? " and " : ", ";
    message += show(step.shown[i]);
  }
  throw Error(KC_ERROR_INVALID_VALUE, message);
}

void Values::run(const plan::View& step) {
  const Value& source = values_[step.source];
  for (int32_t axis = 0; axis < source.operand.rank; ++axis) {
    if (source.operand.shape[axis] != 1 && std::ranges::count(step.axes, axis) == 0)
      refuse_plan("drops an axis whose size is not 1");
  }
  Value& view = values_[step.value] = source;
  view.operand.rank = static_cast<int32_t>(step.axes.size());
  for (size_t axis = 0; axis < step.axes.size(); ++axis) {
    const int32_t from = step.axes[axis];
    view.operand.shape[axis] = from == plan::kNoAxis ? 1 : source.operand.shape[from];
    view.operand.strides[axis] = from == plan::kNoAxis ? 0 : source.operand.strides[from];
    view.origin.at(axis) = from == plan::kNoAxis ? 0 : source.origin.at(from);
  }
}

void Values::run(const plan::Broadcast& step) {
  Value& view = values_[step.value] = values_[step.source];
  if (!broadcast(view.operand, sizes(step.shape))) refuse_plan("broadcasts to a shape that doesn't fit");
}

void Values::run(const plan::Part& step) {
  Value& view = values_[step.value] = values_[step.source];
  for (int axis = 0; axis < view.operand.rank; ++axis) {
    const auto first =
        take_part(view.operand, axis, size(step.offsets[axis]), size(step.sizes[axis]), integer(step.steps[axis]));
    if (!first) refuse_plan("takes a part that lies outside its tensor");
    view.offset += *first * element_bytes(view.operand.element);
  }
}

void Values::run(const plan::Component& step) {
  Value& view = values_[step.value] = values_[step.source];
  view.operand.element = part_element(view.operand.element);
  // An empty tensor may have no address, and an axis of one element any stride.
  if (is_empty(view.operand)) return;
  for (int axis = 0; axis < view.operand.rank; ++axis) {
    if (view.operand.shape[axis] > 1) view.operand.strides[axis] *= 2;
  }
  if (step.imaginary) view.offset += element_bytes(view.operand.element);
}

void Values::cut(const plan::Tile::Slice& slice, std::span<const TileRange> ranges) {
  Value& value = values_[slice.value] = values_[slice.source];
  value.origin = {};
  for (size_t axis = 0; axis < slice.axes.size(); ++axis) {
    if (slice.axes[axis] == plan::kNoAxis) continue;
    const TileRange& range = ranges[slice.axes[axis]];
    if (range.extent != value.operand.shape[axis]) refuse_plan("tiles operands that don't fit each other");
    value.operand.shape[axis] = std::min(range.size, range.extent - range.start);
    value.origin.at(axis) = range.start;
    value.offset += range.start * value.operand.strides[axis] * element_bytes(value.operand.element);
  }
}

bool Values::try_reshape(const plan::Reshape& step, ValueId source) {
  values_[step.value] = values_[source];
  return reshape(values_[step.value].operand, sizes(step.shape));
}

void Values::give_shape(const plan::Reshape& step) { give_shape(plan::Allocate{step.value, step.shape}); }

std::vector<kc_operand> result_shapes(const Function& function, std::span<const Given> arguments) {
  Values values(function, arguments, true);
  give_shapes(function.body().steps, values);
  std::vector<kc_operand> shapes;
  shapes.reserve(function.results().size());
  for (const plan::Parameter& result : function.body().results) shapes.push_back(values[result.value].operand);
  return shapes;
}

}  // namespace kernelc::runtime
