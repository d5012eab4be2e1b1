#include "runtime/schedule/scheduler.hpp"

#include <algorithm>
#include <cmath>
#include <memory>
#include <optional>
#include <ranges>

#include "runtime/api/types.hpp"
#include "runtime/error.hpp"
#include "runtime/memory/arena.hpp"
#include "runtime/memory/layout.hpp"
#include "runtime/schedule/control_flow_builder.hpp"
#include "runtime/schedule/tile_sizes.hpp"
#include "runtime/schedule/views.hpp"

namespace kernelc::runtime {
namespace {

using plan::ValueId;
using Memory = Placed::Memory;
using Value = Values::Value;

class Scheduler final : ControlFlowBuilder::Steps {
 public:
  // How much is left to decide: everything; everything, but nothing may be kept for a bound argument; or nothing.
  enum class Freedom { kAll, kNothingKept, kNone };

  Scheduler(const Function& function, std::span<const Given> arguments, std::span<const Given> results,
            MemoryLimits limits, Freedom freedom, Interruption interrupt)
      : function_(function),
        body_(function.body()),
        arguments_(arguments),
        results_(results),
        limits_(std::move(limits)),
        freedom_(freedom),
        interrupt_(std::move(interrupt)),
        values_(function, arguments, freedom != Freedom::kNothingKept) {}

  // For deferred iterations. It goes on from where the other stands, and makes do with the memory that the other
  // has come to need: whatever did not fit there doesn't fit here.
  Scheduler(const Scheduler& other)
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

  // Returns whether it fits. If not, the schedule is the smallest that was tried.
  bool schedule(Schedule& made) {
    schedule_.flow = flow_.flow_of(body_.steps);
    const bool fitted = fits();
    if (fitted) {
      for (const auto& [level, remark] : remarks_) function_.device().context().log().write(level, remark);
    }
    schedule_.workspace_bytes = arena_.peak();
    schedule_.scalars = values_.scalars_read();
    made = std::move(schedule_);
    return fitted;
  }

 private:
  using Remark = std::pair<kc_log_level, std::string>;

  bool fits() const {
    const auto is_allowed = [&](const Derivation& derivation) {
      return !limits_.derivations || std::ranges::count(*limits_.derivations, derivation.step) > 0;
    };
    return !outgrown_ && arena_.peak() <= limits_.workspace &&
           arena_.peak() + schedule_.total_bytes() <= limits_.total && schedule_.total_bytes() <= limits_.derived &&
           std::ranges::all_of(schedule_.derivations, is_allowed);
  }

  void run(const plan::Step& step) {
    std::visit([this](const auto& action) { run(action); }, step.action);
  }

  void run(const plan::Steps& steps) {
    for (const plan::Step& step : steps) run(step);
  }

  void run_scoped(const plan::Steps& steps) override {
    const Arena before = arena_;
    run(steps);
    arena_.rewind(before);
  }

  // One launch of each step stays in the schedule, for those who look for counters or time its kernels.
  void dry_run(const std::function<bool()>& iterate) override {
    if (has_had_dry_run_) {
      // The iterations that are passed over may be the only ones to read the index of a loop around this one.
      for (Values::Iteration& enclosing : values_.iterations()) enclosing.was_read = true;
      return;
    }
    std::vector<ScheduledLaunch>& launches = schedule_.launches;
    std::set<const plan::Launch*> sampled;
    for (const ScheduledLaunch& launch : launches) sampled.insert(launch.step);
    const auto is_repeat = [&](const ScheduledLaunch& launch) { return !sampled.insert(launch.step).second; };
    const auto is_detail = [](const Remark& remark) { return remark.first == KC_LOG_DEBUG; };
    const size_t choices = schedule_.choices.size();
    for (bool goes_on = true; goes_on && fits();) {
      const auto kept_launches = std::ssize(launches);
      const auto kept_remarks = std::ssize(remarks_);
      if (interrupt_) interrupt_();
      goes_on = iterate();
      launches.erase(std::remove_if(launches.begin() + kept_launches, launches.end(), is_repeat), launches.end());
      remarks_.erase(std::remove_if(remarks_.begin() + kept_remarks, remarks_.end(), is_detail), remarks_.end());
      schedule_.choices.resize(choices);
    }
  }

  ControlFlow::Iterations defer(const plan::Loop& loop, int64_t count) const override {
    return [start = std::make_shared<const Scheduler>(*this), &loop, count](const ControlFlow::RunIteration& run) {
      Scheduler(*start).run_deferred(loop, count, run);
    };
  }

  void run_deferred(const plan::Loop& loop, int64_t count, const ControlFlow::RunIteration& run_iteration) {
    while (values_.iterations().back().number < count) {
      const ControlFlow flow = flow_.iterate(loop);
      if (!fits()) values_.refuse_plan("needs more memory in a loop than its dry run did");
      run_iteration(flow, schedule_.launches);
      schedule_.launches.clear();
      schedule_.choices.clear();
      remarks_.clear();
    }
  }

  void run(const plan::Require& step) const { values_.run(step); }
  void run(const plan::View& step) { values_.run(step); }
  void run(const plan::Broadcast& step) { values_.run(step); }
  void run(const plan::Part& step) { values_.run(step); }
  void run(const plan::Loop& step) { flow_.add(step); }
  void run(const plan::Branch& step) { flow_.add(step); }
  void run(const plan::Assert& step) { flow_.add(step); }

  void run(const plan::Reshape& step) {
    if (values_.try_reshape(step, step.source)) return;
    run(step.copy);
    if (step.copy.empty() || !values_.try_reshape(step, std::get<plan::Launch>(step.copy[0].action).outputs[0])) {
      values_.refuse_plan("reshapes a tensor that can't be viewed so");
    }
  }

  void place_result(size_t index, Value& value) const {
    value.memory = Memory::kResult;
    value.index = index;
    make_row_major(value.operand);
    if (results_.empty()) return;
    const kc_operand& given = results_[index].operand;
    if (!std::ranges::equal(shape_of(given), shape_of(value.operand))) {
      fail(KC_ERROR_INVALID_VALUE, "result '{}' is {}, but these arguments give one that is {}",
           body_.results[index].name, shape_text(shape_of(given)), shape_text(shape_of(value.operand)));
    }
    value.operand = given;
  }

  size_t take(const void* step, size_t bytes) {
    // What is kept must lie the same way in every schedule.
    if (deriving_) return arena_.take(bytes);
    if (freedom_ == Freedom::kNone) {
      // A size that is a difference, or follows a scalar, can grow although no shape has.
      const auto room = limits_.known_to_fit->rooms.find(step);
      if (room != limits_.known_to_fit->rooms.end() && bytes <= room->second.bytes)
        return arena_.take_at(room->second.offset, bytes);
      outgrown_ = true;
    }
    const size_t offset = arena_.take(bytes);
    schedule_.decisions.rooms.try_emplace(step, Decisions::Room{offset, bytes});
    return offset;
  }

  void run(const plan::Allocate& step) {
    Value& value = values_.give_shape(step);
    const auto result = std::ranges::find(body_.results, step.value, &plan::Parameter::value);
    if (result != body_.results.end()) return place_result(result - body_.results.begin(), value);
    size_t bytes = 0;
    if (value.operand.kind == KC_OPERAND_OPAQUE) {
      bytes = value.opaque_bytes = function_.modules().opaque_size(step.op, step.output, value.operand);
    } else {
      bytes = lay_out(value.operand, step.order, step.row_multiple);
    }
    value.offset = static_cast<int64_t>(take(&step, bytes));
  }

  void run(const plan::Release& step) {
    if (values_[step.value].memory == Memory::kWorkspace) arena_.give_back(values_[step.value].offset);
  }

  bool has_nothing_to_write(const plan::Launch& step) {
    auto tensors = step.outputs |
                   std::views::filter([&](ValueId id) { return values_[id].operand.kind == KC_OPERAND_TENSOR; });
    return !tensors.empty() &&
           std::ranges::all_of(tensors, [&](ValueId id) { return is_empty(values_[id].operand); });
  }

  bool copies_onto_itself(const plan::Launch& step) {
    if (function_.plan().ops[step.op].name != "copy" || step.inputs.size() != 1 || step.outputs.size() != 1)
      return false;
    const Value& from = values_[step.inputs[0]];
    const Value& to = values_[step.outputs[0]];
    return from.memory == to.memory && from.index == to.index && from.offset == to.offset &&
           std::ranges::all_of(std::views::iota(0, to.operand.rank), [&](int axis) {
             return to.operand.shape[axis] == 1 || from.operand.strides[axis] == to.operand.strides[axis];
           });
  }

  void run(const plan::Launch& step) {
    if (has_nothing_to_write(step) || copies_onto_itself(step)) return;
    ScheduledLaunch& scheduled = schedule_.launches.emplace_back(ScheduledLaunch{&step});
    scheduled.operands.reserve(step.inputs.size() + step.outputs.size());
    const plan::Op& op = function_.plan().ops[step.op];
    scheduled.title = op.name + " at " + step.location;
    scheduled.is_handed_over = op.handover.has_value();
    for (const ValueId input : step.inputs) scheduled.operands.push_back(values_[input]);
    for (const ValueId output : step.outputs) scheduled.operands.push_back(values_[output]);
    for (const plan::Expression& parameter : step.parameters)
      scheduled.parameters.push_back(values_.integer(parameter));
    for (Placed& placed : scheduled.operands) placed.operand.data = nullptr;

    kc_launch launch{sizeof launch};
    describe_launch(scheduled, operand_pointers_, launch);
    const size_t scratch =
        in_context(step.location, KC_ERROR_FAILED, [&] { return function_.modules().scratch_size(launch); });
    if (scratch == 0) return;
    scheduled.scratch_offset = take(&step, scratch);
    arena_.give_back(scheduled.scratch_offset);
  }

  void run(const plan::Once& step) {
    // Later tiles find its values as the first left them.
    if (std::ranges::count(schedule_.derivations, &step, &Derivation::step) > 0) return;
    if (!values_.is_bound(step.source) ||
        (freedom_ == Freedom::kNone && !limits_.known_to_fit->kept.contains(&step))) {
      if (is_bound_by_host(step.source)) remark_on_not_keeping(values_[step.source]);
      return run(step.steps);
    }
    schedule_.decisions.kept.insert(&step);
    deriving_ = true;
    Arena workspace = std::exchange(arena_, {});
    std::vector<ScheduledLaunch> each_call = std::exchange(schedule_.launches, {});
    for (const plan::Step& inner : step.steps) {
      run(inner);
      if (const auto* allocate = std::get_if<plan::Allocate>(&inner.action)) {
        values_[allocate->value].memory = Memory::kDerived;
        values_[allocate->value].index = schedule_.derivations.size();
      }
    }
    deriving_ = false;
    schedule_.derivations.push_back({&step, values_[step.source].index,
                                     std::exchange(arena_, std::move(workspace)).peak(),
                                     std::exchange(schedule_.launches, std::move(each_call))});
  }

  bool is_bound_by_host(ValueId id) {
    return values_[id].memory == Memory::kArgument && arguments_[values_[id].index].bound;
  }

  // Once, however many iterations have cause to.
  void warn(std::string text) {
    Remark remark(KC_LOG_WARNING, std::move(text));
    if (std::find(remarks_.rbegin(), remarks_.rend(), remark) == remarks_.rend())
      remarks_.push_back(std::move(remark));
  }

  void remark_on_not_keeping(const Value& source) {
    warn(fmt::format("@{} has no room to keep what it derives from '{}', so every call derives it", body_.name,
                     body_.arguments[source.index].name));
  }

  // What must be undone when an attempt doesn't fit.
  struct Checkpoint {
    Arena arena;
    Decisions decisions;
    size_t launches;
    size_t derivations;
    size_t choices;
    ControlFlowBuilder::Mark flow;
  };

  Checkpoint checkpoint() const {
    return {arena_,
            schedule_.decisions,
            schedule_.launches.size(),
            schedule_.derivations.size(),
            schedule_.choices.size(),
            flow_.mark()};
  }

  void restore(const Checkpoint& earlier) {
    arena_ = earlier.arena;
    schedule_.decisions = earlier.decisions;
    schedule_.launches.resize(earlier.launches);
    schedule_.derivations.resize(earlier.derivations);
    schedule_.choices.resize(earlier.choices);
    flow_.return_to(earlier.flow);
  }

  bool is_open(const plan::Select::Alternative& alternative) {
    return (!alternative.bound || is_bound_by_host(*alternative.bound)) &&
           (!alternative.when || values_.real(*alternative.when) > 0);
  }

  void run(const plan::Select& step) {
    if (freedom_ == Freedom::kNone && limits_.known_to_fit->alternatives.contains(&step))
      return run_scoped(limits_.known_to_fit->alternatives.at(&step)->steps);
    std::vector<std::pair<double, const plan::Select::Alternative*>> by_cost;
    for (const plan::Select::Alternative& alternative : step.alternatives) {
      if (!is_open(alternative)) continue;
      // A unit that the device lacks has a rate of 0, which gives NaN when there is no work.
      const double seconds = values_.real(alternative.seconds);
      by_cost.emplace_back(std::isnan(seconds) ? INFINITY : seconds, &alternative);
    }
    std::ranges::sort(by_cost, {}, [](const auto& each) { return std::pair(!each.second->when, each); });
    const Checkpoint before = checkpoint();
    for (const auto& [seconds, alternative] : by_cost) {
      if (alternative->bound && freedom_ == Freedom::kNothingKept) continue;
      restore(before);
      schedule_.decisions.alternatives.try_emplace(&step, alternative);
      run_scoped(alternative->steps);
      // Within a tile, it is the tile that gives way.
      if (tile_sizes_) return;
      if (!fits()) continue;
      schedule_.choices.push_back({alternative, by_cost});
      return remark_on(*alternative, seconds, *by_cost.front().second);
    }
  }

  void remark_on(const plan::Select::Alternative& taken, double seconds,
                 const plan::Select::Alternative& cheapest) {
    remarks_.emplace_back(KC_LOG_DEBUG, fmt::format("@{} takes {}, predicted at {:.3g} s on {}", body_.name,
                                                    taken.label, seconds, function_.specs().name));
    if (&taken == &cheapest) return;
    warn(fmt::format("@{} takes {}, since {} doesn't fit in a workspace of {}", body_.name, taken.label,
                     cheapest.label, size_text(limits_.workspace)));
  }

  void run(const plan::Tile& step) {
    if (tile_sizes_) return run_tiles(step);
    if (freedom_ == Freedom::kNone && limits_.known_to_fit->tiles.contains(&step)) {
      tile_sizes_ = limits_.known_to_fit->tiles.at(&step);
      run_tiles(step);
    } else {
      fit_tiles(step);
    }
    tile_sizes_.reset();
  }

  void fit_tiles(const plan::Tile& step) {
    tile_sizes_.emplace();
    const Checkpoint before = checkpoint();
    // The first tile is the largest, so it alone nearly always settles whether they all fit.
    const auto attempt = [&](bool first_only) {
      restore(before);
      first_tile_only_ = first_only;
      run_tiles(step);
      return fits();
    };
    while (!(attempt(true) && attempt(false)) && tile_sizes_->cut()) {
    }
    schedule_.decisions.tiles.emplace(&step, *tile_sizes_);
  }

  void run_tiles(const plan::Tile& step) {
    std::vector<TileRange> ranges;
    for (const plan::Tile::Axis& axis : step.axes) {
      const int64_t extent = values_.size(axis.extent);
      if (extent == 0 && !axis.reduction) return;
      ranges.push_back({extent, tile_sizes_->size(axis, extent)});
    }
    do {
      for (const plan::Tile::Slice& slice : step.slices) values_.cut(slice, ranges);
      run_scoped(step.steps);
    } while (!first_tile_only_ && advance(ranges));
  }

  static bool advance(std::vector<TileRange>& ranges) {
    for (TileRange& range : std::views::reverse(ranges)) {
      range.start += range.size;
      if (range.start < range.extent) return true;
      range.start = 0;
    }
    return false;
  }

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
  std::vector<Remark> remarks_;  // logged only if this schedule is taken
};

bool schedule_within(const Function& function, std::span<const Given> arguments, std::span<const Given> results,
                     const MemoryLimits& limits, const Interruption& interrupt, Schedule& schedule) {
  using Freedom = Scheduler::Freedom;
  const auto attempt = [&](Freedom freedom) {
    return Scheduler(function, arguments, results, limits, freedom, interrupt).schedule(schedule);
  };
  // A select can't see that what it keeps will starve a later op.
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
