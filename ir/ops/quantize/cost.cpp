#include "ir/ops/quantize/cost.hpp"

namespace kernelc::ir {
namespace {

// A tensor's largest magnitude takes a pass of its own.
LaunchCost quantize_cost(const LaunchView& launch) {
  const int passes = launch.text("scaling") == "tensor" ? 2 : 1;
  const Instructions each = Instructions{10} + launch.fused("prologue");
  return LaunchCost{.bytes = launch.bytes(passes), .kernels = passes}.with({passes * each.all, passes * each.fp64},
                                                                           launch.outputs.at(0).shape);
}

}  // namespace

const PlanOp kQuantize("quantize", quantize_cost);
const PlanOp kDequantize("dequantize", memory_bound);

}  // namespace kernelc::ir
