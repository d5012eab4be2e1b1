#include "backends/common/ops/quantize/quantize.hpp"

namespace kernelc::backends {

QuantizeOp::QuantizeOp(const plugin::Op& op)
    : Quantize(op),
      prologue(op, "prologue", {.rank = types.data.rank, .own_outputs = own_outputs, .yields = true}) {}

void QuantizeOp::check_shapes(const Launch& launch) const {
  const Shape shape = launch.sizes.shape;
  require_shapes(scaled_output.fits(&launch.data, &launch.scales, shape) && prologue.fits(launch, shape) &&
                     (!has_history || launch.history->strides[0] == 1),
                 kName);
}

DequantizeOp::DequantizeOp(const plugin::Op& op) : Dequantize(op) {
  require_types(types.data.rank > 0 && types.scales.rank == types.data.rank, kName);
  require(std::ssize(block) == types.data.rank, kName, "its block does not suit its data");
}

void DequantizeOp::check_shapes(const Launch& launch) const {
  require_shapes(has_blocks_of(launch.scales, launch.sizes.shape, block), kName);
}

}  // namespace kernelc::backends
