#include "runtime/schedule/scheduler.hpp"

#include "runtime/error.hpp"
#include "runtime/schedule/step_scheduler.hpp"

namespace kernelc::runtime {
namespace {

bool schedule_within(const Function& function, std::span<const Given> arguments, std::span<const Given> results,
                     const MemoryLimits& limits, const Interruption& interrupt, Schedule& schedule) {
  using Freedom = StepScheduler::Freedom;
  const auto attempt = [&](Freedom freedom) {
    return StepScheduler(function, arguments, results, limits, freedom, interrupt).schedule(schedule);
  };
  // A select may keep so much for a bound argument that a later op no longer fits, so try again keeping nothing.
  return attempt(Freedom::kAll) || (limits.known_to_fit != nullptr && attempt(Freedom::kNone)) ||
         (!schedule.derivations.empty() && attempt(Freedom::kNothingKept));
}

}  // namespace

Schedule make_schedule(const Function& function, std::span<const Given> arguments, std::span<const Given> results,
                       const MemoryLimits& limits, const Interruption& interrupt) {
  Schedule schedule;
  if (schedule_within(function, arguments, results, limits, interrupt, schedule)) return schedule;
  fail(KC_ERROR_OUT_OF_MEMORY, "@{} needs a workspace of at least {} for these shapes, but the limit is {}",
       function.body().name, size_text(schedule.workspace_bytes), size_text(limits.workspace));
}

std::optional<Schedule> try_schedule(const Function& function, std::span<const Given> arguments,
                                     std::span<const Given> results, const MemoryLimits& limits,
                                     const Interruption& interrupt) {
  Schedule schedule;
  if (!schedule_within(function, arguments, results, limits, interrupt, schedule)) return std::nullopt;
  return schedule;
}

}  // namespace kernelc::runtime
