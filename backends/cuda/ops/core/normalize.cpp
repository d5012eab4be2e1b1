// normalize: gives each row as few threads as can hold it, and cuts rows into parts where they are few and long.
#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <cmath>

#include "backends/common/ops/core/normalize.hpp"
#include "backends/cuda/host/patching.hpp"
#include "numerics/functions/norm_scale.hpp"

namespace kernelc::cuda {
namespace {

// A constant, so that every device splits a sum into the same parts, and so rounds it alike.
constexpr int64_t kWantedRowBlocks = 512;
// So that a warp's accesses to a row are whole sectors.
constexpr int64_t kLeastRowThreads = 4;

class Normalize : public OperationOf<backends::NormalizeOp> {
 public:
  using OperationOf::OperationOf;

  TranslationUnit unit() const override {
    constexpr std::array kNorms{"Softmax", "LayerNorm", "RmsNorm"};
    return tile_config_.unit(
        {"normalize", "normalize_long"}, "core/normalize.cuh",
        fmt::format(
            "using Norm = {}<{}>;\n  using Prologue = Before;\n  using Epilogue = After;\n  using Blocks = {};",
            kNorms.at(static_cast<size_t>(op().kind)), device_type(op().working),
            row_blocks_type(op().scaled_output)),
        expr_source("Before", op().prologue) + expr_source("After", op().epilogue));
  }

  size_t scratch_size(const Launch& launch) const override {
    return may_cut(op().range(launch).back()) ? kWantedRowBlocks * sizeof(Moments<double>) : 0;
  }

  void launch(const Launch& launch, Queue& queue) const override {
    NormalizeArguments job{.prologue = prologue_.bind(launch),
                           .epilogue = epilogue_.bind(launch),
                           .eps = eps_,
                           .narrow_eps = static_cast<float>(eps_)};
    backends::Axes axes(op().range(launch));
    if (op().scaled_output) bind_scaled_output(*launch.data, *launch.scales, op().scaled_output, job.out, axes);
    axes.add(job.epilogue, epilogue_);
    axes.add(job.prologue, prologue_);
    axes.simplify(1);
    std::ranges::copy(axes.sizes(), job.sizes);
    job.rows = axes.planes() * axes.rows();
    if (job.rows == 0) return;

    const int64_t length = axes.columns();
    const int64_t wanted_parts =
        may_cut(length) ? std::clamp<int64_t>(kWantedRowBlocks / job.rows, 1, kBlockThreads) : 1;
    job.part_length = round_up(divide_up(length, wanted_parts), held_ * kBlockThreads);
    job.parts = static_cast<int>(divide_up(length, job.part_length));
    const int64_t threads = job.parts > 1 ? kBlockThreads : row_threads(axes);
    job.row_shift = std::countr_zero(static_cast<uint64_t>(threads));
    job.items = divide_up(job.rows, kBlockThreads / threads) * job.parts;
    // The kernels share out a row alike, and so give the same bits.
    const bool is_aligned = tile_config_.aligned_check(axes)
                                .expr(job.prologue, prologue_)
                                .expr(job.epilogue, epilogue_)
                                .scaled(job.out, op().scaled_output, axes)
                                .holds();
    if (is_aligned) job.by_rows = Divider::by(axes.rows());
    if (length <= threads * held_) return queue.start_whole(is_aligned ? 2 : 0, job.items, job);
    const size_t kernel = is_aligned ? 3 : 1;
    if (job.parts > 1) {
      job.moments = launch.scratch;
      job.passes = NormalizeArguments::Passes::kFirst;
      queue.start(kernel, job.items, job);
      job.passes = NormalizeArguments::Passes::kSecond;
    }
    queue.start(kernel, job.items, job);
  }

 private:
  bool may_cut(int64_t length) const { return length > 2 * held_ * kBlockThreads; }

  // With a layer for each run that a thread holds, the values stay in registers.
  TileConfig make_tile_config() const {
    constexpr int kMostUnrolledCode = 2400;
    constexpr int kMostPrologueBytes = 384;
    constexpr int kMostEpilogueBytes = 96;  // of a run
    TileConfig config = TileConfig::of({&op().prologue, &op().epilogue});
    if (config.aligned_layers == 0) return config;
    const bool fits = held_ * (code_size(op().prologue) + code_size(op().epilogue)) <= kMostUnrolledCode &&
                      held_ * bytes_moved(op().prologue) <= kMostPrologueBytes &&
                      config.run * bytes_moved(op().epilogue) <= kMostEpilogueBytes;
    config.aligned_layers = fits ? static_cast<int>(held_) / config.run : config.layers;
    return config;
  }

  int64_t row_threads(const backends::Axes& axes) const {
    const int64_t runs = divide_up(axes.columns(), tile_config_.run);
    int64_t threads = std::max(divide_up(axes.columns(), held_), std::min(runs, kLeastRowThreads));
    // A warp then reads across many rows at once, at the price of reading them twice.
    if (axes.is_crossed()) threads = std::min(threads, std::max(threads / 8, kLeastRowThreads));
    if (op().scaled_output) threads = std::max(threads, op().scaled_output.block.back() / tile_config_.run);
    return std::min<int64_t>(std::bit_ceil(static_cast<uint64_t>(threads)), kBlockThreads);
  }

  double kernels_eps() const {
    if (op().kind == plan::ops::NormKind::kSoftmax) return op().nan_if_masked ? NAN : 0;
    // In f32, an eps that is too small to hold must not become 0.
    return op().working == KC_ELEMENT_F64 ? op().eps : numerics::NormScale<float>::scaled_eps(op().eps, 1);
  }

  const backends::ExprSlots prologue_{op().prologue};
  const backends::ExprSlots epilogue_{op().epilogue};
  const double eps_ = kernels_eps();
  const int64_t held_ =
      NormalizeArguments::kHeldBytes / backends::bytes_of(op().working);  // values for each thread
  const TileConfig tile_config_ = make_tile_config();
};

}  // namespace

std::unique_ptr<Operation> make_normalize(const Target& target, const plugin::Op& op) {
  return std::make_unique<Normalize>(target, op);
}

}  // namespace kernelc::cuda
