#include "runtime/schedule/launches.hpp"

#include <algorithm>
#include <ranges>

#include "runtime/memory/layout.hpp"

namespace kernelc::runtime {
namespace {

using plan::ValueId;

bool has_nothing_to_write(const plan::Launch& step, Values& values) {
  auto tensors =
      step.outputs | std::views::filter([&](ValueId id) { return values[id].operand.kind == KC_OPERAND_TENSOR; });
  return !tensors.empty() && std::ranges::all_of(tensors, [&](ValueId id) { return is_empty(values[id].operand); });
}

bool copies_onto_itself(const plan::Op& op, const plan::Launch& step, Values& values) {
  if (op.name != "copy" || step.inputs.size() != 1 || step.outputs.size() != 1) return false;
  const Placed& from = values[step.inputs[0]];
  const Placed& to = values[step.outputs[0]];
  return values.share_memory(from, to) && from.offset == to.offset &&
         std::ranges::all_of(std::views::iota(0, to.operand.rank), [&](int axis) {
           return to.operand.shape[axis] == 1 || from.operand.strides[axis] == to.operand.strides[axis];
         });
}

}  // namespace

bool does_nothing(const plan::Op& op, const plan::Launch& step, Values& values) {
  return has_nothing_to_write(step, values) || copies_onto_itself(op, step, values);
}

ScheduledLaunch bind_launch(const plan::Op& op, const plan::Launch& step, Values& values) {
  ScheduledLaunch scheduled{&step};
  scheduled.operands.reserve(step.inputs.size() + step.outputs.size());
  scheduled.title = op.name + " at " + step.location;
  scheduled.is_handed_over = op.handover.has_value();
  for (const ValueId input : step.inputs) scheduled.operands.push_back(values[input]);
  for (const ValueId output : step.outputs) scheduled.operands.push_back(values[output]);
  for (const plan::Expression& parameter : step.parameters)
    scheduled.parameters.push_back(values.integer(parameter));
  for (Placed& placed : scheduled.operands) placed.operand.data = nullptr;
  return scheduled;
}

}  // namespace kernelc::runtime
