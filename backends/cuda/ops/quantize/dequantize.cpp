// dequantize: blocks are run-time arguments, so the same kernels serve each set of types.
#include <fmt/format.h>

#include <algorithm>

#include "backends/common/ops/quantize/quantize.hpp"
#include "backends/cuda/host/patching.hpp"
#include "backends/cuda/ops/quantize/arguments.hpp"

namespace kernelc::cuda {
namespace {

class Dequantize : public OperationOf<backends::DequantizeOp> {
 public:
  using OperationOf::OperationOf;

  TranslationUnit unit() const override {
    return tile_config_.unit(
        {"dequantize"}, "quantize/dequantize.cuh",
        fmt::format("using Fp8 = {};\n  using Scale = {};\n  using Real = {};\n  using Out = {};",
                    device_type(op().types.data.element), device_type(op().types.scales.element),
                    op().types.out.element == KC_ELEMENT_F64 ? "double" : "float",
                    device_type(op().types.out.element)));
  }

  void launch(const Launch& launch, Queue& queue) const override {
    using backends::strided_of;
    DequantizeArguments job{{strided_of(launch.data), strided_of(launch.scales)}, strided_of(launch.out)};
    backends::Axes axes(launch.sizes.shape);
    axes.add(job.out);
    axes.add(job.in.data);
    axes.add_blocked(job.in.scales, op().block);
    axes.simplify();
    // In the aligned kernel, a run has one scale.
    const bool is_aligned =
        (job.in.scales.strides[backends::kColumnAxis] == 0 || axes.blocks().back() % tile_config_.run == 0) &&
        tile_config_.aligned_check(axes)
            .runs(job.out, op().types.out.element)
            .runs(job.in.data, op().types.data.element)
            .elements(job.in.scales, op().types.scales.element, axes.blocks())
            .holds();
    job.patching = tile_config_.patching(axes, is_aligned);
    std::ranges::transform(axes.blocks(), job.by_blocks,
                           [](int64_t size) { return Divider::by(std::min<int64_t>(size, INT32_MAX)); });
    std::ranges::copy(axes.blocks(), job.blocks);
    queue.start(is_aligned ? 1 : 0, job.patching.count, job);
  }

 private:
  const TileConfig tile_config_{static_cast<int>(op().block.size()),
                                backends::is_16_bit(op().types.out.element) ? 8 : 4, 2, 4};
};

}  // namespace

std::unique_ptr<Operation> make_dequantize(const Target& target, const plugin::Op& op) {
  return std::make_unique<Dequantize>(target, op);
}

}  // namespace kernelc::cuda
