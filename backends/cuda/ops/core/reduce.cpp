// reduce: shares each result among as many threads as suit its terms, and cuts those into parts where results are
// few.
#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <utility>

#include "backends/common/ops/core/reduce.hpp"
#include "backends/cuda/host/addressing.hpp"
#include "backends/cuda/host/expr_source.hpp"
#include "backends/cuda/host/operands.hpp"
#include "backends/cuda/ops/core/reduce_arguments.hpp"
#include "backends/cuda/ops/core/reduction_states.hpp"

namespace kernelc::cuda {
namespace {

using ReduceKind = backends::ReduceOp::Kind;

// A constant, so that every device splits a sum into the same parts, and so rounds it alike.
constexpr int64_t kWantedReduceBlocks = 1024;
constexpr int64_t kWarps = kBlockThreads / kWarpThreads;
// Of results that lie side by side, a block takes this many.
constexpr int64_t kMostWidth = 64;
// An exact part is long enough to pay for its accumulator.
constexpr int64_t kLeastExactRuns = int64_t{16} * kWarpThreads;

int32_t threads_for(int64_t count, int64_t most) {
  return static_cast<int32_t>(std::bit_ceil<uint64_t>(std::clamp<int64_t>(count, 1, most)));
}

class Reduce : public OperationOf<backends::ReduceOp> {
 public:
  Reduce(const Target& target, const plugin::Op& given) : OperationOf(target, given) {
    backends::require(kept_ + reduced_ <= backends::kAxes, "reduce",
                      "on a GPU, it must reduce one of 8 axes at least");
    int widest = 2;
    int tensors = 0;
    for (const backends::ExprSlots::Slot& slot : prologue_.tensors()) {
      widest = std::max(widest, backends::bytes_of(slot.type));
      ++tensors;
    }
    // A run is one 16-byte access, and a thread has about four in flight.
    run_ = 16 / widest;
    const bool is_light = !op().is_exact && run_ * code_size(op().prologue) <= 100;
    layers_ = is_light && tensors <= 1 ? 4 : is_light && tensors <= 4 ? 2 : op().is_exact && tensors <= 1 ? 2 : 1;
  }

  TranslationUnit unit() const override {
    const std::string members =
        op().is_exact
            ? fmt::format("static constexpr auto kTerms = ExactTerm::{};\n  static constexpr bool kTakesRoot = {};",
                          op().has_factor                 ? "kProduct"
                          : op().kind == ReduceKind::kSum ? "kValue"
                                                          : "kSquare",
                          op().kind == ReduceKind::kNorm2)
            : fmt::format("using ReductionState = {};", reduction_state_type(op().kind, op().working));
    std::vector<Kernel> kernels =
        op().is_exact
            ? std::vector<Kernel>{{"reduce_exactly", "Traits"}, {"round_exact_sums", "Traits", kWarpThreads}}
            : std::vector<Kernel>{{"reduce", "Traits"}, {"merge_states", "Traits"}};
    if (has_aligned_kernel_) kernels.emplace_back("reduce", "AlignedTraits");
    return generated_unit(
        "reduce", "core/reduce.cuh", std::move(kernels),
        expr_source("Before", op().prologue) + expr_source("After", op().epilogue) +
            traits_source(
                fmt::format("using Term = {};\n  using Prologue = Before;\n  using Epilogue = After;\n"
                            "  static constexpr int kKept = {}, kReduced = {}, kRun = {}, kLayers = {};\n  {}",
                            device_type(op().working), kept_, reduced_, run_, layers_, members),
                has_aligned_kernel_ ? std::optional("") : std::nullopt));
  }

  size_t scratch_size(const Launch& launch) const override {
    const auto [results, terms] = op().counts(launch);
    if (op().is_exact)
      return terms < 2 * kLeastExactRuns ? 0 : std::min(results, kWantedReduceBlocks) * sizeof(LongAccumulator);
    const int64_t most_parts =
        std::min(terms / (int64_t{2} * layers_ * (kBlockThreads / kMostWidth)), kWantedReduceBlocks);
    return most_parts < 2 ? 0
                          : std::min(std::min(results, kWantedReduceBlocks * kMostWidth) * most_parts,
                                     kWantedReduceBlocks * kMostWidth) *
                                kLargestReductionState;
  }

  void launch(const Launch& launch, Queue& queue) const override {
    const backends::ReduceOp::Layout layout = op().bind(launch, prologue_, epilogue_);
    ReduceArguments job{
        .epilogue = layout.epilogue, .results = layout.results, .parts = 1, .partials = launch.scratch};
    std::array<int, backends::kAxes> axes{};
    for (int i = 0; i < kept_ + reduced_; ++i) axes.at(i) = i < kept_ ? kept_ - 1 - i : ~(kept_ + reduced_ - 1 - i);
    layout.arrange(std::span(axes).first(kept_ + reduced_), job.prologue, job.companion);
    std::ranges::copy(layout.kept, job.kept);
    std::ranges::copy(layout.reduced, job.reduced);
    job.line_runs = divide_up(layout.reduced.back(), run_);
    job.runs = layout.terms == 0 ? 0 : layout.terms / layout.reduced.back() * job.line_runs;
    job.is_across = layout.is_across;
    if (job.results > 0) op().is_exact ? launch_exact(job, queue) : launch_states(job, queue);
  }

 private:
  static void cut(ReduceArguments& job, int64_t most_parts, int64_t least_runs) {
    const int64_t wanted = std::max<int64_t>(std::min(most_parts, job.runs / least_runs), 1);
    job.part_runs = round_up(std::max<int64_t>(divide_up(job.runs, wanted), 1), least_runs);
    job.parts = static_cast<int32_t>(std::max<int64_t>(divide_up(job.runs, job.part_runs), 1));
  }

  static void launch_exact(ReduceArguments job, Queue& queue) {
    cut(job, job.results > kWantedReduceBlocks ? 1 : kWantedReduceBlocks * kWarps / job.results, kLeastExactRuns);
    if (job.parts > 1) queue.zero(job.partials, job.results * sizeof(LongAccumulator));
    queue.start(0, divide_up(job.results * job.parts, kWarps), job);
    if (job.parts > 1) queue.start(1, job.results, job);
  }

  // Gives the number of blocks for one part.
  static int64_t share_out(ReduceArguments& job, int64_t runs_each) {
    const int64_t least_width = job.is_across ? threads_for(job.results, kMostWidth) : 1;
    const int32_t depth = threads_for(divide_up(job.runs, runs_each), kBlockThreads / least_width);
    job.depth_shift = std::countr_zero(static_cast<uint32_t>(depth));
    return divide_up(job.results, kBlockThreads / depth);
  }

  // The aligned kernel adds the same terms in the same order. It needs each result's terms in one line.
  bool is_aligned(const ReduceArguments& job) const {
    if (!has_aligned_kernel_ || job.runs != job.line_runs) return false;
    backends::Axes::Sizes sizes;
    sizes.fill(1);
    std::copy_n(std::end(job.kept) - kept_, kept_, sizes.end() - kept_ - reduced_);
    sizes.back() = job.reduced[backends::kColumnAxis];
    return AlignedCheck(sizes, kept_ + reduced_, run_)
        .expr(job.prologue, prologue_)
        .elements(job.companion, KC_ELEMENT_I8)
        .holds();
  }

  void launch_states(ReduceArguments job, Queue& queue) const {
    const int64_t runs_each = int64_t{2} * layers_;
    const int64_t blocks = share_out(job, runs_each);
    cut(job, kWantedReduceBlocks / blocks, runs_each << job.depth_shift);
    job.items = blocks * job.parts;
    queue.start(is_aligned(job) ? 2 : 0, job.items, job);
    if (job.parts == 1) return;
    job.runs = std::exchange(job.parts, 1);
    job.is_across = true;
    job.items = share_out(job, 1);
    queue.start(1, job.items, job);
  }

  const backends::ExprSlots prologue_{op().prologue};
  const backends::ExprSlots epilogue_{op().epilogue};
  const int kept_ = op().epilogue.rank;
  const int reduced_ = std::max(op().prologue.rank - kept_, 1);
  // An exact sum is bound by its arithmetic.
  const bool has_aligned_kernel_ = !op().is_exact && suits_aligned_kernel(op().prologue);
  int run_ = 1;
  int layers_ = 1;
};

}  // namespace

std::unique_ptr<Operation> make_reduce(const Target& target, const plugin::Op& op) {
  return std::make_unique<Reduce>(target, op);
}

}  // namespace kernelc::cuda
