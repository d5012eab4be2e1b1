// Gives each value and each launch its memory: the caller's, the workspace, or what is kept for a bound argument.
#include <algorithm>
#include <utility>

#include "runtime/api/types.hpp"
#include "runtime/error.hpp"
#include "runtime/memory/layout.hpp"
#include "runtime/schedule/launches.hpp"
#include "runtime/schedule/step_scheduler.hpp"
#include "runtime/schedule/views.hpp"

namespace kernelc::runtime {

using Memory = Placed::Memory;

void StepScheduler::place_result(size_t index, Values::Value& value) const {
  value.memory = Memory::kResult;
  value.index = index;
  make_row_major(value.operand);
  if (results_.empty()) return;
  const kc_operand& given = results_[index].operand;
  if (!std::ranges::equal(shape_of(given), shape_of(value.operand))) {
    fail(KC_ERROR_INVALID_VALUE, "result '{}' is {}, but these arguments give one that is {}",
         body_.results[index].name, shape_text(shape_of(given)), shape_text(shape_of(value.operand)));
  }
  value.operand = given;
}

size_t StepScheduler::take(const void* step, size_t bytes) {
  // Values kept for a bound argument outlive the schedule, so every schedule must lay them out alike.
  if (deriving_) return arena_.take(bytes);
  if (freedom_ == Freedom::kNone) {
    // A size that is a difference, or follows a scalar, can grow although no shape has.
    const auto room = limits_.known_to_fit->rooms.find(step);
    if (room != limits_.known_to_fit->rooms.end() && bytes <= room->second.bytes)
      return arena_.take_at(room->second.offset, bytes);
    outgrown_ = true;
  }
  const size_t offset = arena_.take(bytes);
  schedule_.decisions.rooms.try_emplace(step, Decisions::Room{offset, bytes});
  return offset;
}

void StepScheduler::run(const plan::Allocate& step) {
  Values::Value& value = values_.give_shape(step);
  const auto result = std::ranges::find(body_.results, step.value, &plan::Parameter::value);
  if (result != body_.results.end()) return place_result(result - body_.results.begin(), value);
  size_t bytes = 0;
  if (value.operand.kind == KC_OPERAND_OPAQUE) {
    bytes = value.opaque_bytes = function_.modules().opaque_size(step.op, step.output, value.operand);
  } else {
    bytes = lay_out(value.operand, step.order, step.row_multiple);
  }
  value.offset = static_cast<int64_t>(take(&step, bytes));
}

void StepScheduler::run(const plan::Release& step) {
  if (values_[step.value].memory == Memory::kWorkspace) arena_.give_back(values_[step.value].offset);
}

void StepScheduler::run(const plan::Launch& step) {
  const plan::Op& op = function_.plan().ops[step.op];
  if (does_nothing(op, step, values_)) return;
  ScheduledLaunch& scheduled = schedule_.launches.emplace_back(bind_launch(op, step, values_));
  kc_launch launch{sizeof launch};
  describe_launch(scheduled, operand_pointers_, launch);
  const size_t scratch =
      in_context(step.location, KC_ERROR_FAILED, [&] { return function_.modules().scratch_size(launch); });
  if (scratch == 0) return;
  scheduled.scratch_offset = take(&step, scratch);
  arena_.give_back(scheduled.scratch_offset);
}

void StepScheduler::run(const plan::Once& step) {
  // Later tiles find its values as the first left them.
  if (std::ranges::count(schedule_.derivations, &step, &Derivation::step) > 0) return;
  if (!values_.is_bound(step.source) ||
      (freedom_ == Freedom::kNone && !limits_.known_to_fit->kept.contains(&step))) {
    if (is_bound_by_host(step.source)) {
      remarks_.warn(fmt::format("@{} has no room to keep what it derives from '{}', so every call derives it",
                                body_.name, body_.arguments[values_[step.source].index].name));
    }
    return run(step.steps);
  }
  schedule_.decisions.kept.insert(&step);
  deriving_ = true;
  Arena workspace = std::exchange(arena_, {});
  std::vector<ScheduledLaunch> each_call = std::exchange(schedule_.launches, {});
  for (const plan::Step& inner : step.steps) {
    std::visit([this](const auto& action) { run(action); }, inner.action);
    if (const auto* allocate = std::get_if<plan::Allocate>(&inner.action)) {
      values_[allocate->value].memory = Memory::kDerived;
      values_[allocate->value].index = schedule_.derivations.size();
    }
  }
  deriving_ = false;
  schedule_.derivations.push_back({&step, values_[step.source].index,
                                   std::exchange(arena_, std::move(workspace)).peak(),
                                   std::exchange(schedule_.launches, std::move(each_call))});
}

// A reshape has room for a copy, so that what was prepared serves any strides. Those of a bound argument stay as
// they are, and it may be large, so a reshape that can view one takes no room.
bool StepScheduler::does_without_spare(const plan::Step& step, const plan::Step& next) {
  const auto* allocate = std::get_if<plan::Allocate>(&step.action);
  const auto* reshape = std::get_if<plan::Reshape>(&next.action);
  if (allocate == nullptr || reshape == nullptr || reshape->copy.empty() || reshape->source == allocate->value ||
      std::get<plan::Launch>(reshape->copy[0].action).outputs[0] != allocate->value ||
      !is_bound_by_host(reshape->source) || !values_.try_reshape(*reshape, reshape->source)) {
    return false;
  }
  values_[allocate->value] = values_[reshape->source];
  return true;
}

bool StepScheduler::is_bound_by_host(plan::ValueId id) {
  return values_[id].memory == Memory::kArgument && arguments_[values_[id].index].bound;
}

}  // namespace kernelc::runtime
