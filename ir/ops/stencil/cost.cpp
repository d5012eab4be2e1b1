#include "ir/ops/stencil/cost.hpp"

#include "ir/cost/amounts.hpp"

namespace kernelc::ir {
namespace {

constexpr InstructionTable kStencilCounts{{{
    {1, 0, 1.9, 0, 30},
    {0, 24, 19, 44, 30},
    {256, 37, 13, 13, 30},
    {256, 37, 13, 13, 30},
    {1024, 37, 76, 60, 30},
}}};

KernelCost stencil_kernel(const Method& method, const BandwidthBoundSizes& sizes) {
  return kStencilCounts.of(method).kernel("stencil", sizes.terms, sizes.rows, times(2 * kF64Bytes, sizes.rows));
}

Fp64Work stencil_work(const LaunchView& launch, std::span<const plan::Op* const> /*helpers*/) {
  const auto taps = static_cast<double>(std::get<std::vector<int64_t>>(launch.op.attributes.at("weights")).size());
  const double points = launch.elements(0);
  return kStencilModel.work(launch.target, launch.step.fp64, points, taps * points, 1);
}

}  // namespace

const BandwidthBoundModel kStencilModel{stencil_kernel};
const PlanOp kStencil("stencil", memory_and_epilogue, {.fp64_work = stencil_work});

}  // namespace kernelc::ir
