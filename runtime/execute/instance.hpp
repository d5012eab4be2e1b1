// A function's state, and the calls that use it. One thread at a time, but for `progress`.
#pragma once

#include <atomic>
#include <memory>
#include <optional>
#include <vector>

#include "runtime/execute/executor.hpp"
#include "runtime/execute/states.hpp"
#include "runtime/memory/instance_memory.hpp"
#include "runtime/schedule/variants.hpp"

namespace kernelc::runtime {

class Instance final : Executor::Call {
 public:
  enum class Workspace { kOwn, kLent };

  Instance(std::shared_ptr<const Function> function, const kc_instance_options& options);

  const Function& function() const { return *function_; }
  void bind(const kc_value& argument);
  void unbind(const char* name);

  kc_operand result_shape(HostValues arguments, size_t result);
  Schedule schedule_for_shapes(HostValues arguments, Workspace workspace = Workspace::kOwn);
  // What a host should lend.
  size_t workspace_size(HostValues arguments);
  void prepare(HostValues arguments, void* stream);
  void compile(const kc_call& call);
  void launch(const kc_call& call) { launch_in_parts(call, nullptr); }
  // These two wait for the last call.
  const Report& report();
  void require_no_fault();
  const States& states() const { return states_; }
  double progress() const { return progress_.load(std::memory_order_relaxed); }

  // For timing the parts of a call. Nothing is replayed, and each launch that comes up is given to `around`, with a
  // function that makes it.
  using AroundLaunch = std::function<void(ScheduledLaunch&, const std::function<void(ScheduledLaunch&)>& make)>;
  void launch_in_parts(const kc_call& call, const AroundLaunch& around);
  Variants& variants() { return variants_; }
  void forget_call();

 private:
  // A schedule needs more than the instance has room for.
  struct Shortage {
    size_t room;
    size_t wanted;
  };

  static Workspace workspace_of(const kc_call& call) {
    return call.workspace != nullptr ? Workspace::kLent : Workspace::kOwn;
  }

  const Device& device() const { return function_->device(); }
  std::optional<Shortage> fit_in_free_memory(Schedule& schedule, std::span<const Given> results,
                                             MemoryLimits limits, Workspace workspace);
  void reconsider_shortage(void* stream);
  void reserve(Workspace workspace, size_t limit);
  bool is_prepared_for_arguments() const;
  bool can_reuse_schedule(const MemoryLimits& limits) const;
  MemoryLimits limits_for(const kc_call& call);
  void match_shapes(HostValues arguments);
  void schedule_call(const kc_call& call);
  // Checks the call, and gives it a schedule and memory.
  void admit(const kc_call& call);
  void* finished_stream() const;
  void require_sound_derivations(void* stream) const;
  void derive(void* stream);
  std::byte* base_of(const Placed& placed, std::byte* workspace);
  void compile_for_schedule();
  // Gives the operands their addresses. The launch refers to `pointers`.
  kc_launch place(ScheduledLaunch& scheduled, std::byte* workspace, const CounterSets& counters,
                  std::vector<const kc_operand*>& pointers);
  Report::Step run(ScheduledLaunch& scheduled, std::byte* workspace, const CounterSets& counters, void* stream,
                   kc_plugin_recording* recording = nullptr);
  void select_recordings();
  void show_progress(double launches);
  void stop_if_asked(const kc_call& call) const;

  Report::Step launch(ScheduledLaunch& scheduled, kc_plugin_recording* recording) override;
  void choose_variants(std::span<ScheduledLaunch> launches) override { variants_.extend(launches); }
  const void* address_of(const Placed& condition) override {
    return base_of(condition, workspace_) + condition.offset;
  }
  void advance(double launches) override;
  void stop_if_faulty() override { counters_.require_no_fault(schedule_.launches, call_.stream); }

  std::shared_ptr<const Function> function_;
  Binder binder_;
  Variants variants_;
  InstanceMemory memory_;
  uint64_t given_limit_;  // or 0
  uint64_t limit_;
  CounterSets counters_;
  CounterSets derived_counters_;  // they last as long as what was derived
  States states_;
  std::optional<std::vector<Given>> prepared_arguments_;
  Decisions prepared_decisions_;
  bool host_names_calls_ = false;  // whether the host has said which calls to compile for

  // The current call. Its vectors are kept, so that a repeated call allocates nothing.
  std::vector<Given> arguments_;
  std::vector<Given> results_;
  std::vector<const kc_operand*> operand_pointers_;
  std::byte* workspace_ = nullptr;
  kc_call call_{};
  AroundLaunch around_;
  bool is_admitted_ = false;  // whether its values are still as `admit` left them

  // The last schedule, and what it was made for.
  Schedule schedule_;
  std::vector<kc_operand> scheduled_layouts_;
  std::optional<MemoryLimits> scheduled_limits_;
  bool is_compiled_ = false;
  std::optional<Shortage> shortage_;  // of memory for its own workspace
  Executor executor_;
  std::vector<uint64_t> recorded_data_;  // the addresses and scalars that a recording of the call would hold

  std::optional<void*> finished_stream_;  // of the last call, if it succeeded
  Report report_;
  std::atomic<double> launches_done_ = 0;
  std::atomic<double> progress_ = 0;
};

}  // namespace kernelc::runtime
