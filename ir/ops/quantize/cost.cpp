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

LaunchCost quantize_fp4_cost(const LaunchView& launch) {
  const int passes = launch.outputs.size() > 2 ? 2 : 1;
  return LaunchCost{.bytes = launch.bytes(passes), .kernels = passes}.with(Instructions{40}, launch.input(0));
}

LaunchCost dequantize_fp4_cost(const LaunchView& launch) {
  return memory_bound(launch).with(Instructions{20}, launch.outputs.at(0).shape);
}

}  // namespace

const PlanOp kQuantize("quantize", quantize_cost);
const PlanOp kDequantize("dequantize", memory_bound);
const PlanOp kQuantizeFp4("quantize_fp4", quantize_fp4_cost);
const PlanOp kDequantizeFp4("dequantize_fp4", dequantize_fp4_cost);

}  // namespace kernelc::ir
