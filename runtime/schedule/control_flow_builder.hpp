// Schedules a plan's loops and branches. A loop's steps are scheduled twice, once for each way round that its
// carried values lie, unless they depend on the iteration's number. Then every iteration is, but only the first few
// thousand launches are kept. The later iterations are checked, forgotten, and scheduled again as they run.
#pragma once

#include <functional>

#include "runtime/schedule/scheduler.hpp"

namespace kernelc::runtime {

class ControlFlowBuilder {
 public:
  class Steps {
   public:
    // Adds the steps' launches to the schedule's, and hands loops and branches back to the builder.
    virtual void run_scoped(const plan::Steps& steps) = 0;
    // Calls `iterate` for as long as it returns true, and keeps little more than what memory the iterations need.
    virtual void dry_run(const std::function<bool()>& iterate) = 0;
    // The loop's iterations from the present one to `count`, in the memory that the dry run has found them to need.
    virtual ControlFlow::Iterations defer(const plan::Loop& loop, int64_t count) const = 0;

   protected:
    ~Steps() = default;
  };

  ControlFlowBuilder(Values& values, const std::vector<ScheduledLaunch>& launches, Steps& steps)
      : values_(values), launches_(launches), steps_(steps) {}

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

  ControlFlow flow_of(const plan::Steps& steps);
  void add(const plan::Loop& loop);
  void add(const plan::Branch& branch);
  void add(const plan::Assert& check);
  // The next iteration of the innermost loop. All launches so far must be in some flow, or have been dropped.
  ControlFlow iterate(const plan::Loop& loop);

 private:
  void close_launches();
  int64_t iterations_done() { return values_.iterations().back().number; }
  void swap_carried(const plan::Loop& loop);
  void rewind(const plan::Loop& loop, int64_t iteration);
  ControlFlow settle(const plan::Loop& loop);
  ControlFlow counted(const plan::Loop& loop, int64_t count);
  ControlFlow unrolled(const plan::Loop& loop, int64_t count, ControlFlow first);
  ControlFlow deferred(const plan::Loop& loop, int64_t count);
  ControlFlow conditional(const plan::Loop& loop);

  Values& values_;
  const std::vector<ScheduledLaunch>& launches_;
  Steps& steps_;
  std::vector<ControlFlow> parts_;  // of the list of steps that is being scheduled
  size_t placed_ = 0;               // launches that are in some flow
};

}  // namespace kernelc::runtime
