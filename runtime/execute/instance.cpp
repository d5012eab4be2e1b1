#include "runtime/execute/instance.hpp"

#include <algorithm>
#include <deque>

#include "runtime/error.hpp"
#include "runtime/execute/trace.hpp"
#include "runtime/memory/arena.hpp"
#include "runtime/memory/layout.hpp"

namespace kernelc::runtime {
namespace {

bool has_same_layout(const kc_operand& operand, const kc_operand& other) {
  return std::ranges::equal(shape_of(operand), shape_of(other)) &&
         std::equal(operand.strides, operand.strides + operand.rank, other.strides);
}

bool is_no_larger(const kc_operand& operand, const kc_operand& other) {
  return std::ranges::equal(shape_of(operand), shape_of(other), std::less_equal());
}

}  // namespace

Instance::Instance(std::shared_ptr<const Function> function, const kc_instance_options& options)
    : function_(std::move(function)),
      binder_(*function_),
      variants_(*function_),
      memory_(device()),
      given_limit_(options.workspace_limit != 0 ? options.workspace_limit
                                                : device().context().config().workspace_limit),
      // Tiles choose their moduli apart, so the limit can change the last bits under the standard contract. A share
      // of the whole memory is the same from run to run.
      limit_(given_limit_ != 0 ? given_limit_ : device().info().memory_bytes / 3),
      counters_(*function_),
      derived_counters_(*function_),
      states_(*function_),
      executor_(device(), options.no_replay == 0) {}

// Free memory counts only for what the instance has yet to allocate itself. It says nothing of what a host can
// lend, whose caching allocator may hold nearly all of the device.
std::optional<Instance::Shortage> Instance::fit_in_free_memory(Schedule& schedule, std::span<const Given> results,
                                                               MemoryLimits limits, Workspace workspace) {
  const bool is_own = workspace == Workspace::kOwn;
  if (given_limit_ != 0 || memory_.holds(schedule, is_own)) return std::nullopt;
  const Shortage shortage{memory_.room(), schedule.total_bytes() - (is_own ? 0 : schedule.workspace_bytes)};
  if (shortage.wanted <= shortage.room) return std::nullopt;
  limits.derived = shortage.room;
  if (is_own) limits.workspace = limits.total = shortage.room;
  schedule = make_schedule(*function_, arguments_, results, limits);
  device().context().log().write(
      KC_LOG_WARNING, fmt::format("@{} would take {} of memory, but too little is free, so it makes do with {}",
                                  function_->body().name, size_text(shortage.wanted), size_text(shortage.room)));
  return shortage;
}

// The workspace grows once that is worth scheduling again for. A host's graph holds its address, so after a capture
// it stays.
void Instance::reconsider_shortage(void* stream) {
  if (!shortage_) return;
  if (device().is_capturing(stream)) return shortage_.reset();
  if (memory_.room() >= std::min(2 * shortage_->room, shortage_->wanted)) scheduled_limits_.reset();
}

void Instance::reserve(Workspace workspace, size_t limit) {
  const bool is_own = workspace == Workspace::kOwn;
  if (given_limit_ == 0 && !memory_.holds(schedule_, is_own)) limit = std::min(limit, memory_.room());
  memory_.reserve(schedule_, is_own, limit);
}

void Instance::bind(const kc_value& argument) {
  memory_.mark_stale(binder_.bind(argument));
  scheduled_limits_.reset();
}

void Instance::unbind(const char* name) {
  memory_.drop(binder_.unbind(name));
  scheduled_limits_.reset();
  // Without what was derived, the same shapes may need more workspace.
  prepared_arguments_.reset();
}

void Instance::match_shapes(HostValues arguments) {
  is_admitted_ = false;
  binder_.match_arguments(arguments, Use::kShapes, arguments_);
}

kc_operand Instance::result_shape(HostValues arguments, size_t result) {
  if (result >= function_->results().size()) {
    fail(KC_ERROR_INVALID_CALL, "@{} has no result {}", function_->body().name, result);
  }
  match_shapes(arguments);
  return result_shapes(*function_, arguments_)[result];
}

Schedule Instance::schedule_for_shapes(HostValues arguments, Workspace workspace) {
  match_shapes(arguments);
  const MemoryLimits limits{limit_, limit_};
  Schedule schedule = make_schedule(*function_, arguments_, {}, limits);
  fit_in_free_memory(schedule, {}, limits, workspace);
  return schedule;
}

size_t Instance::workspace_size(HostValues arguments) {
  Schedule schedule = schedule_for_shapes(arguments, Workspace::kLent);
  // Linux overcommits, so allocating too much host memory succeeds and then gets the process killed. Free memory is
  // checked only for large requests, since asking takes longer than a small call.
  constexpr size_t kSmallWorkspace = size_t{16} << 20;
  if (device().location().device_type == kDLCPU && schedule.workspace_bytes > kSmallWorkspace)
    fit_in_free_memory(schedule, {}, {limit_, limit_}, Workspace::kOwn);
  return schedule.workspace_bytes;
}

void Instance::prepare(HostValues arguments, void* stream) {
  prepared_arguments_.reset();
  forget_call();
  schedule_ = schedule_for_shapes(arguments);
  // Smaller shapes may select any kernel.
  if (!host_names_calls_) function_->modules().compile_all();
  reserve(Workspace::kOwn, limit_);
  derive(stream);
  if (!schedule_.derivations.empty()) device().synchronize(stream);
  require_sound_derivations(stream);
  prepared_arguments_ = arguments_;
  prepared_decisions_ = schedule_.decisions;
}

void Instance::forget_call() {
  scheduled_limits_.reset();
  finished_stream_.reset();
}

bool Instance::is_prepared_for_arguments() const {
  const auto no_larger = [](const Given& now, const Given& prepared) {
    return is_no_larger(now.operand, prepared.operand) && is_no_larger(now.entries, prepared.entries);
  };
  return prepared_arguments_ && std::ranges::equal(arguments_, *prepared_arguments_, no_larger);
}

bool Instance::can_reuse_schedule(const MemoryLimits& limits) const {
  if (scheduled_limits_ != limits) return false;
  auto layout = scheduled_layouts_.begin();
  const auto is_same = [&](const Given& given) {
    const auto own = std::exchange(layout, layout + 2);
    return has_same_layout(given.operand, own[0]) && has_same_layout(given.entries, own[1]);
  };
  const auto is_unchanged = [&](const auto& scalar) { return arguments_[scalar.first].scalar[0] == scalar.second; };
  return std::ranges::all_of(arguments_, is_same) && std::ranges::all_of(results_, is_same) &&
         std::ranges::all_of(schedule_.scalars, is_unchanged);
}

MemoryLimits Instance::limits_for(const kc_call& call) {
  MemoryLimits limits{limit_, limit_};
  // Smaller shapes may take other alternatives, but only within the memory that was prepared.
  if (is_prepared_for_arguments()) {
    memory_.describe_held(limits);
    limits.known_to_fit = &prepared_decisions_;
  }
  if (call.workspace != nullptr) {
    if (reinterpret_cast<uintptr_t>(call.workspace) % Arena::kAlignment != 0) {
      fail(KC_ERROR_INVALID_VALUE, "the workspace is not aligned to {} bytes", Arena::kAlignment);
    }
    limits.workspace = call.workspace_bytes;
    limits.total = std::max(limits.total, call.workspace_bytes);
  }
  return limits;
}

void Instance::schedule_call(const kc_call& call) {
  MemoryLimits limits = limits_for(call);
  if (can_reuse_schedule(limits)) return;
  scheduled_limits_.reset();
  shortage_.reset();
  is_compiled_ = false;
  executor_.forget();
  const Interruption interrupt = [&] { stop_if_asked(call); };
  if (std::optional<Schedule> schedule = try_schedule(*function_, arguments_, results_, limits, interrupt)) {
    schedule_ = std::move(*schedule);
  } else {
    if (limits.known_to_fit != nullptr && call.workspace == nullptr) {
      device().context().log().write(
          KC_LOG_WARNING,
          fmt::format("@{} needs more memory than was prepared, so this call allocates", function_->body().name));
      prepared_arguments_.reset();
      limits = limits_for(call);
    }
    schedule_ = make_schedule(*function_, arguments_, results_, limits, interrupt);
  }
  const std::optional<Shortage> shortage = fit_in_free_memory(schedule_, results_, limits, workspace_of(call));
  if (workspace_of(call) == Workspace::kOwn) shortage_ = shortage;
  variants_.apply(schedule_.launches);
  scheduled_layouts_.clear();
  for (const std::vector<Given>* side : {&arguments_, &results_}) {
    for (const Given& given : *side)
      scheduled_layouts_.insert(scheduled_layouts_.end(), {given.operand, given.entries});
  }
  scheduled_limits_ = std::move(limits);
}

void Instance::admit(const kc_call& call) {
  using enum Binder::Likeness;
  reconsider_shortage(call.stream);
  const bool may_repeat = std::exchange(is_admitted_, false) && scheduled_limits_ &&
                          call.workspace == call_.workspace && call.workspace_bytes == call_.workspace_bytes;
  const Binder::Likeness likeness = may_repeat ? binder_.rematch(call, arguments_, results_) : kOther;
  if (likeness == kOther) {
    binder_.match_arguments({call.arguments, call.argument_count}, Use::kData, arguments_);
    binder_.match_results({call.results, call.result_count}, results_);
    schedule_call(call);
  }
  if (likeness != kSame) {
    binder_.check_places(arguments_, results_);
    if (call.workspace != nullptr)
      binder_.check_workspace(call.workspace, schedule_.workspace_bytes, arguments_, results_);
  }
  executor_.start(schedule_.flow, call.stream);
  if (likeness == kOther) {
    // Larger shapes may replace the memory that was prepared.
    if (!is_prepared_for_arguments()) prepared_arguments_.reset();
    reserve(workspace_of(call), scheduled_limits_->total);
  }
  if (executor_.is_captured()) memory_.keep_for_graph();
  call_ = call;
  is_admitted_ = true;
  workspace_ = call.workspace != nullptr ? static_cast<std::byte*>(call.workspace) : memory_.workspace().data();
  if (!is_compiled_) compile_for_schedule();
}

void Instance::compile(const kc_call& call) {
  if (!function_->modules().compiles_on_demand()) return;
  finished_stream_.reset();
  admit(call);
  host_names_calls_ = true;
}

// Launches compile what they lack, but one at a time. Told of them all, the plugin can use every core.
void Instance::compile_for_schedule() {
  if (function_->modules().compiles_on_demand()) {
    std::vector<kc_launch> launches;
    std::deque<std::vector<const kc_operand*>> pointers;
    for (Derivation& derivation : schedule_.derivations) {
      const InstanceMemory::Derived& held = memory_.derived(derivation.step);
      if (held.current) continue;
      for (ScheduledLaunch& scheduled : derivation.launches) {
        scheduled.variant = variants_.choice_for(scheduled).id();
        launches.push_back(place(scheduled, held.data(), derived_counters_, pointers.emplace_back()));
      }
    }
    for (ScheduledLaunch& scheduled : schedule_.launches)
      launches.push_back(place(scheduled, workspace_, counters_, pointers.emplace_back()));
    function_->modules().compile_for(std::move(launches));
  }
  is_compiled_ = true;
}

void Instance::launch_in_parts(const kc_call& call, const AroundLaunch& around) {
  const TraceRange range(function_->body().name);
  around_ = around;
  finished_stream_.reset();
  admit(call);
  if (executor_.records()) select_recordings();

  report_.steps.clear();
  report_.host_syncs = report_.replays = 0;
  report_.workspace_bytes = schedule_.total_bytes();
  launches_done_.store(0, std::memory_order_relaxed);
  progress_.store(0, std::memory_order_relaxed);
  if (std::ranges::any_of(schedule_.launches,
                          [](const ScheduledLaunch& each) { return each.step->counters.has_value(); })) {
    counters_.zero_all(call.stream);
  }
  derive(call.stream);
  executor_.execute(schedule_, *this, report_, /*may_replay=*/!around);
  progress_.store(1, std::memory_order_relaxed);
  finished_stream_ = call.stream;
}

void Instance::derive(void* stream) {
  for (Derivation& derivation : schedule_.derivations) {
    InstanceMemory::Derived& held = memory_.derived(derivation.step);
    if (held.current) continue;
    for (const ScheduledLaunch& scheduled : derivation.launches) derived_counters_.zero(*scheduled.step, stream);
    for (ScheduledLaunch& scheduled : derivation.launches) {
      scheduled.variant = variants_.choice_for(scheduled).id();
      report_.add(run(scheduled, held.data(), derived_counters_, stream));
    }
    held.current = true;
  }
}

void Instance::select_recordings() {
  recorded_data_.clear();
  const auto note = [&](uint64_t word) { recorded_data_.push_back(word); };
  const auto note_address = [&](const void* address) { note(reinterpret_cast<uintptr_t>(address)); };
  note_address(workspace_);
  for (const std::vector<Given>* side : {&arguments_, &results_}) {
    for (const Given& given : *side) {
      if (given.operand.kind == KC_OPERAND_SCALAR) {
        std::ranges::for_each(given.scalar, note);
        continue;
      }
      note_address(given.operand.data);
      note_address(given.operand.rows);
      note_address(given.entries.data);
      note(given.operand.element);
      note(given.operand.compressed);
    }
  }
  executor_.select(recorded_data_);
}

Report::Step Instance::launch(ScheduledLaunch& scheduled, kc_plugin_recording* recording) {
  if (!around_) return run(scheduled, workspace_, counters_, call_.stream, recording);
  Report::Step step{};
  around_(scheduled, [&](ScheduledLaunch& made) { step = run(made, workspace_, counters_, call_.stream); });
  return step;
}

void Instance::advance(double launches) {
  launches_done_.store(launches_done_ + launches, std::memory_order_relaxed);
  show_progress(0);
  const bool is_done = schedule_.flow.waits_at.empty() && launches_done_ >= schedule_.flow.length;
  if (!is_done) stop_if_asked(call_);
}

void Instance::stop_if_asked(const kc_call& call) const {
  if (call.should_stop != nullptr && call.should_stop(call.should_stop_user) != 0)
    fail(KC_ERROR_STOPPED, "@{} was stopped before its end", function_->body().name);
}

// A `while` loop's count is unknown, so progress stops just short of 1 until the call ends.
void Instance::show_progress(double launches) {
  constexpr double kNearlyDone = 0.99;
  const double most = schedule_.flow.waits_at.empty() ? 1 : kNearlyDone;
  progress_.store(std::min((launches_done_ + launches) / std::max(schedule_.flow.length, 1.0), most),
                  std::memory_order_relaxed);
}

std::byte* Instance::base_of(const Placed& placed, std::byte* workspace) {
  switch (placed.memory) {
    case Placed::Memory::kArgument:
      return arguments_[placed.index].address();
    case Placed::Memory::kEntries:
      return static_cast<std::byte*>(arguments_[placed.index].entries.data);
    case Placed::Memory::kConstant:
      return function_->constant(placed.index);
    case Placed::Memory::kState:
      return states_.data(placed.index);
    case Placed::Memory::kResult:
      return results_.at(placed.index).address();
    case Placed::Memory::kDerived:
      return memory_.derived(schedule_.derivations[placed.index].step).data();
    default:
      return workspace;
  }
}

kc_launch Instance::place(ScheduledLaunch& scheduled, std::byte* workspace, const CounterSets& counters,
                          std::vector<const kc_operand*>& pointers) {
  for (Placed& placed : scheduled.operands) {
    // A schedule serves patterns of any format and index type.
    if (placed.operand.kind == KC_OPERAND_SPARSE) placed.operand = arguments_[placed.index].operand;
    std::byte* base = base_of(placed, workspace);
    placed.operand.data = base != nullptr ? base + placed.offset : nullptr;
  }
  kc_launch launch{.size = sizeof launch,
                   .scratch = workspace + scheduled.scratch_offset,
                   .counters = counters.on_device(*scheduled.step)};
  describe_launch(scheduled, pointers, launch);
  return launch;
}

Report::Step Instance::run(ScheduledLaunch& scheduled, std::byte* workspace, const CounterSets& counters,
                           void* stream, kc_plugin_recording* recording) {
  const plan::Launch& step = *scheduled.step;
  kc_launch launch = place(scheduled, workspace, counters, operand_pointers_);
  launch.stream = stream;
  launch.recording = recording;
  launch.progress_user = this;
  launch.progress = [](void* user, double done) { static_cast<Instance*>(user)->show_progress(done); };

  kc_launch_record launched{.size = sizeof launched, .kernel = ""};
  std::vector<size_t> opaque_bytes;
  if (scheduled.is_handed_over) {
    for (const Placed& placed : scheduled.operands) opaque_bytes.push_back(placed.opaque_bytes);
    if (device().location().device_type != kDLCPU) ++report_.host_syncs;
  }
  const TraceRange range(scheduled.title);
  in_context(step.location, KC_ERROR_FAILED, [&] { function_->modules().launch(launch, opaque_bytes, launched); });
  return {&step, launched.kernel, launched.launches};
}

void* Instance::finished_stream() const {
  if (!finished_stream_) fail(KC_ERROR_INVALID_CALL, "there is no report: the last call failed, or none was made");
  device().synchronize(*finished_stream_);
  return *finished_stream_;
}

const Report& Instance::report() {
  void* stream = finished_stream();
  if (std::ranges::any_of(report_.steps,
                          [](const Report::Step& step) { return step.launch->counters.has_value(); })) {
    report_.counters = counters_.read(stream);
  }
  return report_;
}

void Instance::require_sound_derivations(void* stream) const {
  for (const Derivation& derivation : schedule_.derivations)
    derived_counters_.require_no_fault(derivation.launches, stream);
}

void Instance::require_no_fault() {
  void* stream = finished_stream();
  require_sound_derivations(stream);
  counters_.require_no_fault(schedule_.launches, stream);
}

}  // namespace kernelc::runtime
