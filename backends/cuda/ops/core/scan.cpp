// scan: shapes a tile to suit the lines, and cuts them into parts where they are too few to fill the device.
#include "backends/common/ops/core/scan.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <bit>

#include "backends/cuda/host/operands.hpp"
#include "backends/cuda/ops/core/reduction_states.hpp"
#include "backends/cuda/ops/core/scan_arguments.hpp"

namespace kernelc::cuda {
namespace {

class Scan : public OperationOf<backends::ScanOp> {
 public:
  using OperationOf::OperationOf;

  TranslationUnit unit() const override {
    return generated_unit(
        "scan", "core/scan.cuh", {{"scan", "Traits"}, {"scan_parts", "Traits"}},
        expr_source("Before", op().prologue) + expr_source("After", op().epilogue) +
            fmt::format("struct Traits {{\n  using Term = {};\n  using ReductionState = {};\n"
                        "  using Prologue = Before;\n  using Epilogue = After;\n"
                        "  static constexpr int kRank = {}, kLoadedLayers = {};\n"
                        "  static constexpr bool kExclusive = {}, kReverse = {};\n}};\n",
                        device_type(op().working), reduction_state_type(op().kind, op().working),
                        std::max(op().prologue.rank, 2), loaded_layers(), op().exclusive, op().reverse));
  }

  size_t scratch_size(const Launch& launch) const override {
    const backends::Shape shape = backends::ScanOp::range(launch);
    if (shape[op().axis] <= tile_terms_ / kMostLinesAcross) return 0;
    constexpr int64_t kMostPartials = kWantedBlocks * kMostLinesAcross;
    // A part has a tile at least, and lines are padded to whole runs.
    int64_t partials = std::min(divide_up(shape[op().axis], tile_terms_ / kMostLinesAcross), kWantedBlocks) * run_;
    for (int64_t axis = 0; axis < std::ssize(shape); ++axis) {
      if (axis != op().axis) partials = std::min(partials * std::min(shape[axis], kMostPartials), kMostPartials);
    }
    return partials * kLargestReductionState;
  }

  void launch(const Launch& launch, Queue& queue) const override {
    backends::ScanOp::Layout layout = op().bind(launch, prologue_, epilogue_);
    if (layout.lines == 0) return;
    if (layout.is_across) layout.swap_strides(backends::kRowAxis, backends::kColumnAxis);
    ScanArguments job{.prologue = layout.prologue, .epilogue = layout.epilogue, .partials = launch.scratch};
    std::ranges::copy(layout.sizes, job.sizes);
    job.is_across = layout.is_across;
    job.last_lines = job.sizes[backends::kRowAxis];
    if (job.is_across) job.sizes[backends::kRowAxis] = round_up(job.last_lines, run_);
    job.lines = layout.lines / job.last_lines * job.sizes[backends::kRowAxis];

    const int64_t length = layout.sizes.back();
    const int64_t steps = job.is_across ? steps_across(job.lines, length) : steps_along(job.lines, length);
    const int64_t blocks = divide_up(job.lines, tile_terms_ / steps);
    job.step_shift = std::countr_zero(static_cast<uint64_t>(steps));
    job.tiles = divide_up(length, steps);
    const bool cuts = blocks < kEnoughBlocks && job.tiles > kMostUncutTiles;
    job.part_tiles = divide_up(job.tiles, cuts ? kWantedBlocks / blocks : 1);
    job.parts = static_cast<int32_t>(divide_up(job.tiles, job.part_tiles));
    job.items = blocks * job.parts;
    if (job.parts > 1) find_carries(job, queue);
    queue.start(0, job.items, job);
  }

 private:
  // Fixed, so that the cut, and with it the sums' rounding, is the same on every device.
  static constexpr int64_t kWantedBlocks = 1024;
  // Cutting costs two more launches and a second reading of the terms.
  static constexpr int64_t kEnoughBlocks = 256;
  static constexpr int64_t kMostUncutTiles = 4;
  // A warp's accesses to a tile are whole cache lines, if it has this many steps along them or lines across them.
  static constexpr int64_t kLeastStepsAlong = 64;
  static constexpr int64_t kMostLinesAcross = 64;

  static int64_t power_of_two_from(int64_t x) {
    return static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(x)));
  }

  // Leaves for each part the state of all that come before it.
  static void find_carries(ScanArguments job, Queue& queue) {
    job.only_totals = true;
    queue.start(0, job.items, job);
    const int64_t threads = std::min<int64_t>(power_of_two_from(job.parts), kBlockThreads);
    job.step_shift = std::countr_zero(static_cast<uint64_t>(threads));
    job.items = divide_up(job.lines * threads, kBlockThreads);
    queue.start(1, job.items, job);
  }

  // A tile holds whole lines if it can, or else shorter pieces of more lines where that leaves fewer threads idle.
  int64_t steps_along(int64_t lines, int64_t length) const {
    int64_t steps = std::clamp(power_of_two_from(length), run_, tile_terms_);
    while (steps > kLeastStepsAlong && (round_up(length, steps) - length) * 8 > length &&
           lines * steps / 2 >= kEnoughBlocks * tile_terms_)
      steps /= 2;
    return steps;
  }

  int64_t steps_across(int64_t lines, int64_t length) const {
    return std::min(power_of_two_from(length), tile_terms_ / std::min(power_of_two_from(lines), kMostLinesAcross));
  }

  // More loads in flight are worth their registers and their code only while memory is the limit.
  int loaded_layers() const {
    const size_t tensors = std::max(prologue_.tensors().size(), epilogue_.tensors().size());
    const bool is_light = run_ * std::max(code_size(op().prologue), code_size(op().epilogue)) <= 100;
    return is_light && tensors <= 2 && op().prologue.rank <= 4 ? 4 : is_light && tensors <= 4 ? 2 : 1;
  }

  const backends::ExprSlots prologue_{op().prologue};
  const backends::ExprSlots epilogue_{op().epilogue};
  const int64_t thread_terms_ = ScanArguments::kThreadBytes / backends::bytes_of(op().working);
  const int64_t tile_terms_ = thread_terms_ * kBlockThreads;
  const int64_t run_ = thread_terms_ / ScanArguments::kLayers;
};

}  // namespace

std::unique_ptr<Operation> make_scan(const Target& target, const plugin::Op& op) {
  return std::make_unique<Scan>(target, op);
}

}  // namespace kernelc::cuda
