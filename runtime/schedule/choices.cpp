// Takes each Select's cheapest alternative that fits in the workspace, and cuts tiles until they fit. Both search
// by trying, and undo an attempt that fails.
#include <algorithm>
#include <cmath>
#include <ranges>
#include <utility>

#include "runtime/error.hpp"
#include "runtime/schedule/step_scheduler.hpp"

namespace kernelc::runtime {
namespace {

// Moves to the next tile, and returns false after the last.
bool advance(std::vector<TileRange>& ranges) {
  for (TileRange& range : std::views::reverse(ranges)) {
    range.start += range.size;
    if (range.start < range.extent) return true;
    range.start = 0;
  }
  return false;
}

}  // namespace

StepScheduler::Checkpoint StepScheduler::checkpoint() const {
  return {arena_,
          schedule_.decisions,
          schedule_.launches.size(),
          schedule_.derivations.size(),
          schedule_.choices.size(),
          flow_.mark()};
}

void StepScheduler::restore(const Checkpoint& earlier) {
  arena_ = earlier.arena;
  schedule_.decisions = earlier.decisions;
  schedule_.launches.resize(earlier.launches);
  schedule_.derivations.resize(earlier.derivations);
  schedule_.choices.resize(earlier.choices);
  flow_.return_to(earlier.flow);
}

bool StepScheduler::is_open(const plan::Select::Alternative& alternative) {
  return (!alternative.bound || is_bound_by_host(*alternative.bound)) &&
         (!alternative.when || values_.real(*alternative.when) > 0);
}

void StepScheduler::run(const plan::Select& step) {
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
  const plan::Select::Alternative* smallest = nullptr;
  size_t least_bytes = SIZE_MAX;
  for (const auto& [seconds, alternative] : by_cost) {
    if (alternative->bound && freedom_ == Freedom::kNothingKept) continue;
    restore(before);
    schedule_.decisions.alternatives.try_emplace(&step, alternative);
    run_scoped(alternative->steps);
    // Inside a Tile step the tile is made smaller, rather than a slower alternative taken.
    if (tile_sizes_) return;
    if (fits()) {
      schedule_.choices.push_back({alternative, by_cost});
      return remark_on(*alternative, seconds, *by_cost.front().second);
    }
    if (alternative->bound || arena_.peak() > least_bytes) continue;
    smallest = alternative;
    least_bytes = arena_.peak();
  }
  // None fits, and the error will say how much the schedule needs.
  if (smallest == nullptr || smallest == by_cost.back().second) return;
  restore(before);
  run_scoped(smallest->steps);
}

void StepScheduler::remark_on(const plan::Select::Alternative& taken, double seconds,
                              const plan::Select::Alternative& cheapest) {
  remarks_.add_detail(fmt::format("@{} takes {}, predicted at {:.3g} s on {}", body_.name, taken.label, seconds,
                                  function_.specs().name));
  if (&taken == &cheapest) return;
  remarks_.warn(fmt::format("@{} takes {}, since {} doesn't fit in a workspace of {}", body_.name, taken.label,
                            cheapest.label, size_text(limits_.workspace)));
}

void StepScheduler::run(const plan::Tile& step) {
  if (tile_sizes_) return run_tiles(step);
  if (freedom_ == Freedom::kNone && limits_.known_to_fit->tiles.contains(&step)) {
    tile_sizes_ = limits_.known_to_fit->tiles.at(&step);
    run_tiles(step);
  } else {
    fit_tiles(step);
  }
  tile_sizes_.reset();
}

void StepScheduler::fit_tiles(const plan::Tile& step) {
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

void StepScheduler::run_tiles(const plan::Tile& step) {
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

}  // namespace kernelc::runtime
