#include "ir/ops/quantize/cost.hpp"

namespace kernelc::ir {
namespace {

// A tensor's largest magnitude takes a pass of its own.
LaunchCost quantize_cost(const LaunchView& launch) {
  const int passes = launch.text("scaling") == "tensor" ? 2 : 1;
  return {.bytes = launch.bytes(passes), .kernels = passes};
}

}  // namespace

const PlanOp kQuantize("quantize", quantize_cost);
const PlanOp kDequantize("dequantize", memory_bound);

}  // namespace kernelc::ir
