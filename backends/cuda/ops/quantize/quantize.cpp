// quantize: one launch for blocks, and two for a whole tensor.
#include <fmt/format.h>

#include <algorithm>

#include "backends/common/ops/quantize/quantize.hpp"
#include "backends/cuda/host/patching.hpp"
#include "backends/cuda/ops/quantize/arguments.hpp"

namespace kernelc::cuda {
namespace {

class Quantize : public OperationOf<backends::QuantizeOp> {
 public:
  using OperationOf::OperationOf;

  TranslationUnit unit() const override {
    constexpr std::array kKernels{"quantize_tensor", "quantize_rows", "quantize_squares"};
    const std::string target = how_.blocked_axes() == 1 ? "Blocks = " + row_blocks_type(how_)
                                                        : fmt::format("Fp8 = {}", device_type(how_.element));
    return tile_config_.unit({kKernels.at(how_.blocked_axes())}, "quantize/quantize.cuh",
                             fmt::format("using Prologue = Before;\n  using {};", target),
                             expr_source("Before", op().prologue));
  }

  size_t scratch_size(const Launch& /*launch*/) const override {
    return how_.blocked_axes() == 0 ? sizeof(TensorSurvey) : 0;
  }

  void launch(const Launch& launch, Queue& queue) const override {
    QuantizeArguments job{slots_.bind(launch)};
    backends::Axes axes(launch.sizes.shape);
    bind_scaled_output(launch.data, launch.scales, how_, job.out, axes);
    axes.add(job.prologue, slots_);
    axes.simplify(how_.blocked_axes());
    const int width = static_cast<int>(how_.block.back());
    const bool is_aligned =
        tile_config_.aligned_check(axes).expr(job.prologue, slots_).scaled(job.out, how_, axes).holds();
    const size_t kernel = is_aligned ? 1 : 0;
    job.patching =
        how_.is_square() ? tile_config_.squares(axes, width) : tile_config_.patching(axes, is_aligned, width);
    if (how_.blocked_axes() > 0) return queue.start(kernel, job.patching.count, job);

    job.survey = static_cast<TensorSurvey*>(launch.scratch);
    if (launch.history != nullptr) {
      job.history = data_of<float>(*launch.history);
      job.history_length = launch.history->shape[0];
      job.clipped = counter_of(launch, KC_COUNTER_CLIPPED);
    }
    // An empty tensor has a scale too.
    const int64_t blocks = std::clamp<int64_t>(job.patching.count, 1, TensorSurvey::kMostBlocks);
    queue.start_persistent(kernel, blocks, job);
    job.is_second = true;
    queue.start_persistent(kernel, blocks, job);
  }

 private:
  const backends::ScaledOutput& how_ = op().scaled_output;
  const backends::ExprSlots slots_{op().prologue};
  const TileConfig tile_config_ = TileConfig::of({&op().prologue});
};

}  // namespace

std::unique_ptr<Operation> make_quantize(const Target& target, const plugin::Op& op) {
  return std::make_unique<Quantize>(target, op);
}

}  // namespace kernelc::cuda
