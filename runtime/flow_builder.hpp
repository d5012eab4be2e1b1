// Schedules a plan's loops and branches. A loop's steps are scheduled twice, once for each way round that its
// carried values lie, unless they depend on the iteration's number: then every iteration is.
#pragma once

#include <functional>

#include "runtime/scheduler.hpp"

namespace kernelc::runtime {

class FlowBuilder {
 public:
  // `schedule` adds the steps' launches to `launches`, and hands loops and branches back to this.
  using ScheduleSteps = std::function<void(const plan::Steps&)>;

  FlowBuilder(Values& values, const std::vector<ScheduledLaunch>& launches, ScheduleSteps schedule)
      : values_(values), launches_(launches), schedule_(std::move(schedule)) {}

  // How far the present list of steps has come, for taking back what follows.
  struct Mark {
    size_t parts;
    size_t placed;
  };
  Mark mark() const { return {parts_.size(), placed_}; }
  void return_to(const Mark& earlier) {
    parts_.resize(earlier.parts);
    placed_ = earlier.placed;
  }

  Flow flow_of(const plan::Steps& steps);
  void add(const plan::Loop& loop);
  void add(const plan::Branch& branch);

 private:
  void close_launches();
  Flow iterate(const plan::Loop& loop);
  void swap_carried(const plan::Loop& loop);
  Flow settle(const plan::Loop& loop);
  Flow counted(const plan::Loop& loop, int64_t count);
  Flow conditional(const plan::Loop& loop);

  Values& values_;
  const std::vector<ScheduledLaunch>& launches_;
  ScheduleSteps schedule_;
  std::vector<Flow> parts_;  // of the list of steps that is being scheduled
  size_t placed_ = 0;        // launches that are in some flow
};

}  // namespace kernelc::runtime
