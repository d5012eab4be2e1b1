// The op `scan`. A task follows a block of neighbouring lines through a part of their length. Lines are cut into
// parts only where they are few and long. A first pass then finds each part's total, so that the parts can be
// scanned apart. Where the cuts lie depends on shapes and strides alone, so results do not depend on threads.
#include "backends/common/ops/core/scan.hpp"

#include <algorithm>
#include <optional>
#include <utility>

#include "backends/cpu/core/step.hpp"
#include "backends/cpu/ops/core/accumulator.hpp"

namespace kernelc::cpu {
namespace {

using backends::ScanOp;

// How a launch is cut into blocks, parts and patches. A patch is some steps along each line of a block.
struct ScanTiling : ScanOp::Layout {
  static constexpr int64_t kMostParts = 64;  // of all blocks together
  static constexpr int64_t kLeastPartTerms = 32768;
  // With this many blocks, threads have enough to share without a second pass over the terms.
  static constexpr int64_t kEnoughBlocks = 16;
  static constexpr int64_t kLeastBlockLines = 4;

  ScanTiling(const ScanOp::Layout& layout, int64_t most_lines) : Layout(layout), length(sizes.back()) {
    if (sizes[kRowAxis] * length < kPatchTerms / 8) take_blocks_along_longest_axis();
    const int64_t width = sizes[kRowAxis];
    goes_down = is_across && width >= kLeastBlockLines;
    const int64_t wanted = goes_down ? greater<int64_t>(whole_units(lines / kEnoughBlocks, 64), 256)
                                     : whole_units(kPatchTerms / length, kLeastBlockLines);
    block_lines = std::min({wanted, most_lines, width});
    patch_length = lesser(length, kPatchTerms / block_lines);
    patches = divide_up(length, patch_length);
    plane_blocks = divide_up(width, block_lines);
    blocks = lines / width * plane_blocks;
    parts = blocks >= kEnoughBlocks
                ? 1
                : std::clamp<int64_t>(length * block_lines / kLeastPartTerms, 1, kMostParts / blocks);
    if (goes_down) swap_strides(kRowAxis, kColumnAxis);
  }

  // Otherwise a shape such as [1000000, 3, 2], scanned along its middle, would make a task of every 6 terms.
  void take_blocks_along_longest_axis() {
    const auto longest = static_cast<int>(std::max_element(sizes.begin(), sizes.end() - 1) - sizes.begin());
    if (sizes[longest] < 16 * sizes[kRowAxis]) return;
    std::swap(sizes[longest], sizes[kRowAxis]);
    swap_strides(longest, kRowAxis);
    is_across = false;
  }

  int64_t length;
  bool goes_down;  // whether a patch's columns are lines. Otherwise its rows are
  int64_t block_lines;
  int64_t patch_length;
  int64_t patches;
  int64_t plane_blocks;
  int64_t blocks;
  int64_t parts;
};

class Scan : public OperationOf<ScanOp> {
 public:
  using OperationOf::OperationOf;

  size_t scratch_size(const Launch& launch) const override {
    const bool may_cut = term_count(launch) >= ScanTiling::kLeastPartTerms;
    return team(launch).scratch_bytes() + (may_cut ? ScanTiling::kMostParts * state_bytes_ : 0);
  }

  void run(const Launch& launch) const override {
    const ScanOp::Layout layout = op_.bind(launch, prologue_.slots(), epilogue_.slots());
    if (layout.lines == 0) return;
    const ScanTiling tiling(layout, accumulator_->most_states());
    const Team threads = team(launch);
    // A task's states start as those of all the parts before its own.
    const auto states_of = [&](int64_t task) {
      return States{static_cast<char*>(launch.scratch) + threads.scratch_bytes() + task * state_bytes_,
                    tiling.block_lines};
    };
    const int64_t tasks = tiling.blocks * tiling.parts;
    if (tiling.parts > 1) {
      threads.run(launch, tasks, [&](int64_t task, char* scratch) {
        accumulator_->clear(states_of(task));
        if (task % tiling.parts > 0) add_part(tiling, task - 1, states_of(task), scratch);
      });
      for (int64_t task = 0; task < tasks; ++task) {
        if (task % tiling.parts > 1) accumulator_->merge(states_of(task), states_of(task - 1).memory);
      }
    }
    threads.run(launch, tasks, [&](int64_t task, char* scratch) {
      const States own{scratch + scratch_bytes_, tiling.block_lines};
      if (tiling.parts == 1) accumulator_->clear(own);
      scan_part(tiling, task, tiling.parts == 1 ? own : states_of(task), scratch);
    });
  }

 private:
  static double term_count(const kc_launch& launch) {
    double count = 1;
    for (const int64_t size : ScanOp::range(launch)) count *= static_cast<double>(size);
    return count;
  }

  Team team(const kc_launch& launch) const {
    return {machine_, term_count(launch) * (prologue_.cycles() + 2 + epilogue_.cycles()),
            scratch_bytes_ + state_bytes_};
  }

  // Calls visit(corner, patch) for the task's patches, in the order of the scan. They have no terms yet.
  template <class Visit>
  void each_patch(const ScanTiling& tiling, int64_t task, const Visit& visit) const {
    const int64_t block = task / tiling.parts;
    const int64_t part = task % tiling.parts;
    Place corner = backends::place_numbered<backends::kAxes, 2>(block / tiling.plane_blocks, tiling.sizes.data());
    const int64_t line = block % tiling.plane_blocks * tiling.block_lines;
    const int64_t lines = lesser(tiling.block_lines, tiling.sizes[kRowAxis] - line);
    const int64_t share = divide_up(tiling.patches, tiling.parts);
    for (int64_t patch = part * share; patch < lesser((part + 1) * share, tiling.patches); ++patch) {
      const int64_t step = (op_.reverse ? tiling.patches - 1 - patch : patch) * tiling.patch_length;
      const int64_t steps = lesser(tiling.patch_length, tiling.length - step);
      corner.at[kRowAxis] = tiling.goes_down ? step : line;
      corner.at[kColumnAxis] = tiling.goes_down ? line : step;
      visit(corner, tiling.goes_down ? TermPatch{{}, steps, lines, true} : TermPatch{{}, lines, steps, false});
    }
  }

  void add_part(const ScanTiling& tiling, int64_t task, States states, char* scratch) const {
    Evaluator prologue(prologue_, tiling.prologue, scratch + 2 * kPatchBytes);
    each_patch(tiling, task, [&](const Place& corner, TermPatch patch) {
      const std::optional<Handed> given = rows_in_place(op_.prologue, op_.working, tiling.prologue, corner);
      patch.terms = given.value_or(Handed{scratch, patch.columns});
      if (!given) prologue.preview(corner, patch.rows, patch.columns, patch.terms);
      accumulator_->add(states, patch);
    });
  }

  void scan_part(const ScanTiling& tiling, int64_t task, States states, char* scratch) const {
    Evaluator prologue(prologue_, tiling.prologue, scratch + 2 * kPatchBytes);
    Evaluator epilogue(epilogue_, tiling.epilogue, scratch + 2 * kPatchBytes + prologue_.scratch_bytes());
    each_patch(tiling, task, [&](const Place& corner, TermPatch patch) {
      const std::optional<Handed> given = rows_in_place(op_.prologue, op_.working, tiling.prologue, corner);
      patch.terms = given.value_or(Handed{scratch, patch.columns});
      if (!given) prologue.run(corner, patch.rows, patch.columns, {}, patch.terms);
      const std::optional<Handed> output = rows_in_place(op_.epilogue, op_.working, tiling.epilogue, corner);
      const Handed results = output.value_or(Handed{scratch + kPatchBytes, patch.columns});
      accumulator_->scan(states, patch, {op_.exclusive, op_.reverse}, results);
      if (!output) epilogue.run(corner, patch.rows, patch.columns, results);
    });
  }

  const std::unique_ptr<ScanAccumulator> accumulator_ = make_state_accumulator(op_.kind, op_.working);
  const Interpreter prologue_{machine_, op_.prologue, op_.working};
  const Interpreter epilogue_{machine_, op_.epilogue};
  const int64_t state_bytes_ = accumulator_->bytes_for(accumulator_->most_states());
  // A thread's scratch holds a patch of terms, one of results and the two evaluators, and then a block's states.
  const int64_t scratch_bytes_ = 2 * kPatchBytes + prologue_.scratch_bytes() + epilogue_.scratch_bytes();
};

}  // namespace

std::unique_ptr<Operation> make_scan(const Machine& machine, const plugin::Op& op) {
  return std::make_unique<Scan>(machine, op);
}

}  // namespace kernelc::cpu
