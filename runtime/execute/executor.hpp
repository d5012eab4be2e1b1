// Runs a schedule's control flow. Where the plugin can, a part that comes up a second time on the same addresses is
// recorded, and from then on replayed.
#pragma once

#include <list>
#include <map>
#include <memory>

#include "runtime/execute/report.hpp"

namespace kernelc::runtime {

class Executor {
 public:
  // The call that the flow is run for.
  class Call {
   public:
    virtual Report::Step launch(ScheduledLaunch& scheduled, kc_plugin_recording* recording) = 0;
    // For launches that were not in the schedule.
    virtual void choose_variants(std::span<ScheduledLaunch> launches) = 0;
    virtual const void* address_of(const Placed& condition) = 0;
    virtual void advance(double launches) = 0;
    // Throws if a launch so far has met a bad index or offset.
    virtual void stop_if_faulty() = 0;

   protected:
    ~Call() = default;
  };

  Executor(const Device& device, bool may_record);

  bool records() const { return records_; }
  // Whether the host is capturing the call that was last started.
  bool is_captured() const { return captured_; }
  // For when the schedule has changed.
  void forget() { recent_.clear(); }
  // Names the addresses and scalars of the next call. Recordings are kept for each of the last few such lists,
  // since a caching allocator hands a loop's results the same two or three blocks in turn.
  void select(const std::vector<uint64_t>& data);
  // Refuses a stream on which the flow can't run. It comes before anything is queued.
  void start(const ControlFlow& flow, void* stream);
  void execute(Schedule& schedule, Call& call, Report& report, bool may_replay);

 private:
  struct Recorded {
    std::shared_ptr<kc_plugin_recording> recording;  // null until the flow is seen again
    Report content;
  };
  using Seen = std::map<const ControlFlow*, Recorded>;
  struct Sink {
    std::span<ScheduledLaunch> launches;
    Seen& seen;
    Call& call;
    Report& report;
    kc_plugin_recording* recording;
  };

  void run(const ControlFlow& flow, const Sink& sink);
  void run_parts(const ControlFlow& flow, const Sink& sink);
  bool holds(const Placed& condition, const Sink& sink) const;
  Recorded record(const ControlFlow& flow, const Sink& sink);

  const Device& device_;
  bool records_;
  void* stream_ = nullptr;
  bool captured_ = false;
  bool replays_ = false;                                      // in the current call
  std::list<std::pair<std::vector<uint64_t>, Seen>> recent_;  // the latest first
};

}  // namespace kernelc::runtime
