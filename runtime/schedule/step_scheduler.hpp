// One attempt at a schedule: a walk over a plan's steps. step_scheduler.cpp has the walk and the loops,
// allocation.cpp gives values and launches their memory, and choices.cpp searches for alternatives and tiles that
// fit.
#pragma once

#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "runtime/memory/arena.hpp"
#include "runtime/schedule/control_flow_builder.hpp"
#include "runtime/schedule/remarks.hpp"
#include "runtime/schedule/tile_sizes.hpp"

namespace kernelc::runtime {

class StepScheduler final : ControlFlowBuilder::Steps {
 public:
  // How much is left to decide.
  enum class Freedom {
    kAll,
    kNothingKept,  // nothing may be kept for a bound argument
    kNone,         // it repeats the decisions that are known to fit
  };

  StepScheduler(const Function& function, std::span<const Given> arguments, std::span<const Given> results,
                MemoryLimits limits, Freedom freedom, Interruption interrupt);
  // For deferred iterations. It goes on from where the other stands, within the memory that the other has needed so
  // far, so whatever did not fit there doesn't fit here.
  StepScheduler(const StepScheduler& other);

  // Returns whether it fits. If not, the schedule is the smallest that was tried.
  bool schedule(Schedule& made);

 private:
  bool fits() const;

  void run(const plan::Steps& steps);
  void run(const plan::Require& step) const { values_.run(step); }
  void run(const plan::View& step) { values_.run(step); }
  void run(const plan::Broadcast& step) { values_.run(step); }
  void run(const plan::Part& step) { values_.run(step); }
  void run(const plan::Component& step) { values_.run(step); }
  void run(const plan::Loop& step) { flow_.add(step); }
  void run(const plan::Branch& step) { flow_.add(step); }
  void run(const plan::Assert& step) { flow_.add(step); }
  void run(const plan::Reshape& step);

  void run_scoped(const plan::Steps& steps) override;
  void dry_run(const std::function<bool()>& iterate) override;
  ControlFlow::Iterations defer(const plan::Loop& loop, int64_t count) const override;
  void run_deferred(const plan::Loop& loop, int64_t count, const ControlFlow::RunIteration& run_iteration);

  // ---- allocation.cpp ----

  void run(const plan::Allocate& step);
  void run(const plan::Release& step);
  void run(const plan::Launch& step);
  void run(const plan::Once& step);
  void place_result(size_t index, Values::Value& value) const;
  // The offset of new workspace for the step.
  size_t take(const void* step, size_t bytes);
  bool is_bound_by_host(plan::ValueId id);
  bool does_without_spare(const plan::Step& step, const plan::Step& next);

  // ---- choices.cpp ----

  // What must be undone when an attempt doesn't fit.
  struct Checkpoint {
    Arena arena;
    Decisions decisions;
    size_t launches;
    size_t derivations;
    size_t choices;
    ControlFlowBuilder::Mark flow;
  };

  Checkpoint checkpoint() const;
  void restore(const Checkpoint& earlier);
  bool is_open(const plan::Select::Alternative& alternative);
  void run(const plan::Select& step);
  void remark_on(const plan::Select::Alternative& taken, double seconds, const plan::Select::Alternative& cheapest);
  void run(const plan::Tile& step);
  void fit_tiles(const plan::Tile& step);
  void run_tiles(const plan::Tile& step);

  const Function& function_;
  const plan::Function& body_;
  std::span<const Given> arguments_;
  std::span<const Given> results_;
  MemoryLimits limits_;
  Freedom freedom_;
  Interruption interrupt_;

  Values values_;
  Arena arena_;
  Schedule schedule_;  // its workspace_bytes stay 0 until the end
  ControlFlowBuilder flow_{values_, schedule_.launches, *this};
  std::vector<const kc_operand*> operand_pointers_;
  std::optional<TileSizes> tile_sizes_;  // while inside a Tile step
  bool first_tile_only_ = false;
  bool deriving_ = false;
  bool outgrown_ = false;  // a buffer is larger than what was settled for it
  bool has_had_dry_run_ = false;
  Remarks remarks_;
};

}  // namespace kernelc::runtime
