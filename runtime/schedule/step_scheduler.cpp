#include "runtime/schedule/step_scheduler.hpp"

#include <algorithm>
#include <memory>
#include <set>
#include <utility>

namespace kernelc::runtime {

StepScheduler::StepScheduler(const Function& function, std::span<const Given> arguments,
                             std::span<const Given> results, MemoryLimits limits, Freedom freedom,
                             Interruption interrupt)
    : function_(function),
      body_(function.body()),
      arguments_(arguments),
      results_(results),
      limits_(std::move(limits)),
      freedom_(freedom),
      interrupt_(std::move(interrupt)),
      values_(function, arguments, freedom != Freedom::kNothingKept) {}

StepScheduler::StepScheduler(const StepScheduler& other)
    : function_(other.function_),
      body_(other.body_),
      arguments_(other.arguments_),
      results_(other.results_),
      limits_{.workspace = other.arena_.peak(),
              .total = SIZE_MAX,
              .derivations = {std::vector<const plan::Once*>{}},
              .known_to_fit = other.limits_.known_to_fit},
      freedom_(other.freedom_),
      values_(other.values_),
      arena_(other.arena_),
      has_had_dry_run_(true) {
  for (const Derivation& derivation : other.schedule_.derivations) {
    schedule_.derivations.push_back({derivation.step, derivation.argument, derivation.bytes});
    limits_.derivations->push_back(derivation.step);
  }
}

bool StepScheduler::schedule(Schedule& made) {
  schedule_.flow = flow_.flow_of(body_.steps);
  const bool fitted = fits();
  if (fitted) remarks_.log(function_.device().context());
  schedule_.workspace_bytes = arena_.peak();
  schedule_.scalars = values_.scalars_read();
  made = std::move(schedule_);
  return fitted;
}

bool StepScheduler::fits() const {
  const auto is_allowed = [&](const Derivation& derivation) {
    return !limits_.derivations || std::ranges::count(*limits_.derivations, derivation.step) > 0;
  };
  return !outgrown_ && arena_.peak() <= limits_.workspace &&
         arena_.peak() + schedule_.total_bytes() <= limits_.total && schedule_.total_bytes() <= limits_.derived &&
         std::ranges::all_of(schedule_.derivations, is_allowed);
}

void StepScheduler::run(const plan::Steps& steps) {
  for (size_t i = 0; i < steps.size(); ++i) {
    if (i + 1 < steps.size() && does_without_spare(steps[i], steps[i + 1])) continue;
    std::visit([this](const auto& action) { run(action); }, steps[i].action);
  }
}

void StepScheduler::run(const plan::Reshape& step) {
  if (values_.try_reshape(step, step.source)) return;
  run(step.copy);
  if (step.copy.empty() || !values_.try_reshape(step, std::get<plan::Launch>(step.copy[0].action).outputs[0])) {
    values_.refuse_plan("reshapes a tensor that can't be viewed so");
  }
}

void StepScheduler::run_scoped(const plan::Steps& steps) {
  const Arena before = arena_;
  run(steps);
  arena_.rewind(before);
}

// One launch of each step stays in the schedule, for those who look for counters or time its kernels.
void StepScheduler::dry_run(const std::function<bool()>& iterate) {
  if (has_had_dry_run_) {
    // The iterations that are passed over may be the only ones to read the index of a loop around this one.
    for (Values::Iteration& enclosing : values_.iterations()) enclosing.was_read = true;
    return;
  }
  std::vector<ScheduledLaunch>& launches = schedule_.launches;
  std::set<const plan::Launch*> sampled;
  for (const ScheduledLaunch& launch : launches) sampled.insert(launch.step);
  const auto is_repeat = [&](const ScheduledLaunch& launch) { return !sampled.insert(launch.step).second; };
  const size_t choices = schedule_.choices.size();
  for (bool goes_on = true; goes_on && fits();) {
    const auto kept_launches = std::ssize(launches);
    const size_t kept_remarks = remarks_.size();
    if (interrupt_) interrupt_();
    goes_on = iterate();
    launches.erase(std::remove_if(launches.begin() + kept_launches, launches.end(), is_repeat), launches.end());
    remarks_.drop_details_after(kept_remarks);
    schedule_.choices.resize(choices);
  }
}

ControlFlow::Iterations StepScheduler::defer(const plan::Loop& loop, int64_t count) const {
  return [start = std::make_shared<const StepScheduler>(*this), &loop,
          count](const ControlFlow::RunIteration& run) { StepScheduler(*start).run_deferred(loop, count, run); };
}

void StepScheduler::run_deferred(const plan::Loop& loop, int64_t count,
                                 const ControlFlow::RunIteration& run_iteration) {
  while (values_.iterations().back().number < count) {
    const ControlFlow flow = flow_.iterate(loop);
    if (!fits()) values_.refuse_plan("needs more memory in a loop than its dry run did");
    run_iteration(flow, schedule_.launches);
    schedule_.launches.clear();
    schedule_.choices.clear();
    remarks_.clear();
  }
}

}  // namespace kernelc::runtime
