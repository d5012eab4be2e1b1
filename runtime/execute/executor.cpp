#include "runtime/execute/executor.hpp"

#include <algorithm>

#include "runtime/error.hpp"

namespace kernelc::runtime {
namespace {

// A longer recording would take long to make, and its parts are replayed nearly as fast.
constexpr double kMostRecordedLaunches = 4096;
constexpr size_t kMostPlacements = 8;
// A bad index reads 0, which may keep a while loop from ever ending. So such a loop looks for faults now and then,
// just after reading its condition, when the device is idle.
constexpr uint64_t kIterationsPerFaultCheck = 1024;

bool is_worth_recording(const ControlFlow& flow) {
  return flow.waits_at.empty() && flow.length > 1 && flow.length <= kMostRecordedLaunches;
}

}  // namespace

Executor::Executor(const Device& device, bool may_record)
    : device_(device), records_(may_record && device.can_record()) {}

void Executor::start(const ControlFlow& flow, void* stream) {
  stream_ = stream;
  captured_ = device_.is_capturing(stream);
  if (captured_ && !flow.waits_at.empty()) {
    fail(KC_ERROR_INVALID_CALL, "{}, so the call can't be captured in a graph", flow.waits_at);
  }
}

void Executor::execute(Schedule& schedule, Call& call, Report& report, bool may_replay) {
  replays_ = may_replay && records_ && !captured_;
  Seen unused;
  run(schedule.flow, {schedule.launches, replays_ ? recent_.front().second : unused, call, report, nullptr});
}

void Executor::select(const std::vector<uint64_t>& data) {
  const auto found = std::ranges::find(recent_, data, [](const auto& entry) -> auto& { return entry.first; });
  if (found != recent_.end()) return recent_.splice(recent_.begin(), recent_, found);
  if (recent_.size() == kMostPlacements) recent_.pop_back();
  recent_.emplace_front(data, Seen());
}

void Executor::run(const ControlFlow& flow, const Sink& sink) {
  if (!replays_ || sink.recording != nullptr || !is_worth_recording(flow)) return run_parts(flow, sink);
  const auto [entry, is_new] = sink.seen.try_emplace(&flow);
  if (is_new) return run_parts(flow, sink);
  Recorded& recorded = entry->second;
  if (recorded.recording == nullptr) recorded = record(flow, sink);
  call_plugin(device_.table().replay, recorded.recording.get(), stream_);
  for (const Report::Step& step : recorded.content.steps) sink.report.add(step);
  ++sink.report.replays;
  sink.call.advance(flow.length);
}

Executor::Recorded Executor::record(const ControlFlow& flow, const Sink& sink) {
  kc_plugin_recording* recording = nullptr;
  call_plugin(device_.table().create_recording, device_.handle(), &recording);
  Recorded recorded{{recording, device_.table().free_recording}};
  run_parts(flow, {sink.launches, sink.seen, sink.call, recorded.content, recording});
  return recorded;
}

void Executor::run_parts(const ControlFlow& flow, const Sink& sink) {
  switch (flow.kind) {
    case ControlFlow::Kind::kLaunches:
      for (size_t index = flow.first; index < flow.end; ++index) {
        sink.report.add(sink.call.launch(sink.launches[index], sink.recording));
        if (sink.recording == nullptr) sink.call.advance(1);
      }
      return;
    case ControlFlow::Kind::kRepeat:
      for (int64_t done = 0; done < flow.count; ++done) {
        for (const ControlFlow& part : flow.parts) run(part, sink);
      }
      return;
    case ControlFlow::Kind::kBranch:
      return run(flow.parts[holds(flow.conditions[0], sink) ? 0 : 1], sink);
    case ControlFlow::Kind::kAssert:
      if (!holds(flow.conditions[0], sink)) throw Error(KC_ERROR_INVALID_VALUE, flow.fault);
      return;
    case ControlFlow::Kind::kDeferred:
      return flow.iterations([&](const ControlFlow& iteration, std::span<ScheduledLaunch> launches) {
        sink.call.choose_variants(launches);
        // Recordings are keyed by the control flow's address, which the next iteration's may reuse.
        Seen seen;
        run_parts(iteration, {launches, seen, sink.call, sink.report, sink.recording});
      });
    case ControlFlow::Kind::kWhile:
      size_t part = 0;
      for (uint64_t iteration = 1; holds(flow.conditions[part], sink); part = 1 - part, ++iteration) {
        if (iteration % kIterationsPerFaultCheck == 0) sink.call.stop_if_faulty();
        run(flow.parts[part], sink);
      }
      if (part == 1) run(flow.parts[2], sink);
  }
}

bool Executor::holds(const Placed& condition, const Sink& sink) const {
  uint8_t predicate = 0;
  device_.copy(&predicate, sink.call.address_of(condition), sizeof predicate, KC_COPY_TO_HOST, stream_);
  if (device_.location().device_type != kDLCPU) ++sink.report.host_syncs;
  return predicate != 0;
}

}  // namespace kernelc::runtime
