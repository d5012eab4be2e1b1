// dequantize: blocks are run-time arguments, so one kernel serves each set of types.
#include <fmt/format.h>

#include <algorithm>

#include "backends/cuda/host/patching.hpp"

namespace kernelc::cuda {
namespace {

class Dequantize : public OperationOf<backends::DequantizeOp> {
 public:
  using OperationOf::OperationOf;

  TranslationUnit unit() const override {
    return tile_config_.unit(
        "dequantize", "quantize/dequantize.cuh",
        fmt::format("using Fp8 = {};\n  using Scale = {};\n  using Real = {};\n  using Out = {};",
                    device_type(op().data), device_type(op().scales),
                    op().out == KC_ELEMENT_F64 ? "double" : "float", device_type(op().out)));
  }

  void launch(const kc_launch& launch, Queue& queue) const override {
    using backends::strided_of;
    DequantizeArguments job{{strided_of(*launch.inputs[0]), strided_of(*launch.inputs[1])},
                            strided_of(*launch.outputs[0])};
    backends::Axes axes(backends::shape_of(*launch.outputs[0]));
    axes.add(job.out);
    axes.add(job.in.data);
    axes.add_blocked(job.in.scales, op().block);
    axes.simplify();
    job.patching = tile_config_.patching(axes);
    std::ranges::copy(axes.blocks(), job.blocks);
    queue.start(0, job.patching.count, job);
  }

 private:
  const TileConfig tile_config_{static_cast<int>(op().block.size()), backends::is_16_bit(op().out) ? 8 : 4, 2};
};

}  // namespace

std::unique_ptr<Operation> make_dequantize(const Target& target, const plugin::Op& op) {
  return std::make_unique<Dequantize>(target, op);
}

}  // namespace kernelc::cuda
