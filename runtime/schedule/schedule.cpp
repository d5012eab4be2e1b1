#include "runtime/schedule/schedule.hpp"

namespace kernelc::runtime {

size_t Schedule::total_bytes() const {
  size_t bytes = workspace_bytes;
  for (const Derivation& derivation : derivations) bytes += derivation.bytes;
  return bytes;
}

void describe_launch(const ScheduledLaunch& scheduled, std::vector<const kc_operand*>& pointers,
                     kc_launch& launch) {
  pointers.clear();
  for (const Placed& placed : scheduled.operands) pointers.push_back(&placed.operand);
  launch.op = scheduled.step->op;
  launch.inputs = pointers.data();
  launch.input_count = scheduled.step->inputs.size();
  launch.outputs = pointers.data() + launch.input_count;
  launch.output_count = scheduled.step->outputs.size();
  launch.parameters = scheduled.parameters.data();
  launch.parameter_count = scheduled.parameters.size();
  launch.variant = scheduled.variant;
}

}  // namespace kernelc::runtime
