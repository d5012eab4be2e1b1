#include "runtime/execute/executor.hpp"

#include "runtime/error.hpp"

namespace kernelc::runtime {
namespace {

// A longer recording would take long to make, and its parts are replayed nearly as fast.
constexpr double kMostRecordedLaunches = 4096;

bool is_worth_recording(const Flow& flow) {
  return flow.waits_at.empty() && flow.length > 1 && flow.length <= kMostRecordedLaunches;
}

}  // namespace

Player::Player(const Device& device, bool may_record)
    : device_(device), records_(may_record && device.can_record()) {}

void Player::start(const Flow& flow, void* stream) {
  stream_ = stream;
  captured_ = device_.is_capturing(stream);
  if (captured_ && !flow.waits_at.empty()) {
    fail(KC_ERROR_INVALID_CALL, "{}, so the call can't be captured in a graph", flow.waits_at);
  }
}

void Player::play(Schedule& schedule, Call& call, Report& report) {
  run(schedule.flow, {schedule.launches, seen_, call, report, nullptr});
}

void Player::run(const Flow& flow, const Sink& sink) {
  if (!records_ || captured_ || sink.recording != nullptr || !is_worth_recording(flow))
    return run_parts(flow, sink);
  const auto [entry, is_new] = sink.seen.try_emplace(&flow);
  if (is_new) return run_parts(flow, sink);
  Recorded& recorded = entry->second;
  if (recorded.recording == nullptr) recorded = record(flow, sink);
  call_plugin(device_.table().replay, recorded.recording.get(), stream_);
  for (const Report::Step& step : recorded.content.steps) sink.report.add(step);
  ++sink.report.replays;
  sink.call.advance(flow.length);
}

Player::Recorded Player::record(const Flow& flow, const Sink& sink) {
  kc_plugin_recording* recording = nullptr;
  call_plugin(device_.table().create_recording, device_.handle(), &recording);
  Recorded recorded{{recording, device_.table().free_recording}};
  run_parts(flow, {sink.launches, sink.seen, sink.call, recorded.content, recording});
  return recorded;
}

void Player::run_parts(const Flow& flow, const Sink& sink) {
  switch (flow.kind) {
    case Flow::Kind::kLaunches:
      for (size_t index = flow.first; index < flow.end; ++index) {
        sink.report.add(sink.call.launch(sink.launches[index], sink.recording));
        if (sink.recording == nullptr) sink.call.advance(1);
      }
      return;
    case Flow::Kind::kRepeat:
      for (int64_t done = 0; done < flow.count; ++done) {
        for (const Flow& part : flow.parts) run(part, sink);
      }
      return;
    case Flow::Kind::kBranch:
      return run(flow.parts[holds(flow.conditions[0], sink) ? 0 : 1], sink);
    case Flow::Kind::kAssert:
      if (!holds(flow.conditions[0], sink)) throw Error(KC_ERROR_INVALID_VALUE, flow.fault);
      return;
    case Flow::Kind::kDeferred:
      return flow.iterations([&](const Flow& iteration, std::span<ScheduledLaunch> launches) {
        sink.call.choose_variants(launches);
        // The next iteration's flow may lie where this one's did.
        Seen seen;
        run_parts(iteration, {launches, seen, sink.call, sink.report, sink.recording});
      });
    case Flow::Kind::kWhile:
      size_t turn = 0;
      for (; holds(flow.conditions[turn], sink); turn = 1 - turn) run(flow.parts[turn], sink);
      if (turn == 1) run(flow.parts[2], sink);
  }
}

bool Player::holds(const Placed& condition, const Sink& sink) const {
  uint8_t truth = 0;
  device_.copy(&truth, sink.call.address_of(condition), sizeof truth, KC_COPY_TO_HOST, stream_);
  if (device_.location().device_type != kDLCPU) ++sink.report.host_syncs;
  return truth != 0;
}

}  // namespace kernelc::runtime
