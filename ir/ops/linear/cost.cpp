#include "ir/ops/linear/cost.hpp"

#include <algorithm>
#include "ir/cost/amounts.hpp"
#include "ir/ops/ozaki/linear/cost.hpp"

namespace kernelc::ir {
namespace {

using plan::constant;
using plan::Expression;

// Rebuilding is for each segment of a row.
constexpr double kSegmentK = 256;
constexpr InstructionTable kOneVectorCounts{{{
    {1, 0, 12, 0, 30},
    {0, 12, 23, 0, 30},
    {72, 26, 12.4, 1000, 30},
    {72, 26, 13.7, 1000, 30},
    {288, 26, 27, 1000, 30},
}}};
constexpr InstructionTable kEightVectorCounts{{{
    {1, 0, 1.65, 0, 30},
    {0, 12, 15, 0, 30},
    {65, 26, 4.6, 500, 30},
    {65, 26, 8.9, 500, 30},
    {260, 26, 19, 500, 30},
}}};

// There is a kernel for one vector, and one for up to eight. Natively, that takes as long for two as for eight.
KernelCost thin_kernel(const Method& method, const BandwidthBoundSizes& sizes) {
  const auto& [rows, terms, vectors] = sizes;
  const InstructionCounts& one = kOneVectorCounts.of(method);
  const InstructionCounts& eight = kEightVectorCounts.of(method);
  const Expression more = is_known(vectors) ? constant(vectors.constant - 1) : vectors - constant(1);
  const Expression paid = method.name == "native" ? min(more, constant(1)) : more / constant(kMostThinVectors - 1);
  const auto between = [&](double InstructionCounts::* count, double each) {
    const double most = eight.*count * kMostThinVectors;
    return plus(constant(each * one.*count), times(each * (most - one.*count), paid));
  };
  const Expression results = times(rows, vectors);
  return {"thin_product",
          times(between(&InstructionCounts::multiply_adds, 2), terms),
          times(one.splitting, terms),
          times(between(&InstructionCounts::rebuilding, 1 / kSegmentK), terms),
          plus(times(between(&InstructionCounts::multiplying, 1), terms), times(eight.storing, results)),
          times(kF64Bytes, plus(terms, results))};
}

Fp64Work thin_work(const LaunchView& launch, std::span<const plan::Op* const> /*helpers*/) {
  const double m = launch.size(0, 1);
  const double n = launch.size(1, 1);
  const double rows = launch.size(0, 0) * std::max(m, n);
  return kThinProductModel.work(launch.target, launch.step.fp64, rows, rows * launch.size(0, 2), std::min(m, n));
}

}  // namespace

// A plugin that takes kc.gemm need not have thin products, so it offers them as units of their own.
const BandwidthBoundModel kThinProductModel{thin_kernel, "thin.fp64", "thin.int64"};
const PlanOp kThinProduct("thin_product", memory_and_epilogue, {.fp64_work = thin_work});
const PlanOp kGemm("gemm", memory_bound, {.fp64_work = gemm_work});
const PlanOp kMatmul("matmul", [](const LaunchView& launch) { return matmul_cost(launch, 1); },
                     {.aligned_inputs = matmul_aligned_inputs});

LaunchCost matmul_cost(const LaunchView& launch, int64_t products) {
  Shape sizes = launch.input(0);
  sizes.push_back(launch.input(1).at(1));
  LaunchCost cost = memory_and_epilogue(launch);
  cost.compute_seconds = launch.multiply_add_seconds(per_element(static_cast<double>(products), sizes));
  cost.arithmetic.add(fp4_widening(launch), per_element(static_cast<double>(products), launch.inputs.at(1).stored));
  return cost;
}

Instructions fp4_widening(const LaunchView& launch) {
  return Instructions{launch.step.scaling.ends_with("fp4") ? 7.0 : 0.0};
}

std::vector<size_t> matmul_aligned_inputs(const plan::Op& op) {
  std::vector<size_t> inputs{0, 1};
  for (size_t i = 2; i < op.inputs.size(); ++i) {
    if (op.inputs[i].element == KC_ELEMENT_F8E8M0FNU) inputs.push_back(i);
  }
  return inputs;
}

}  // namespace kernelc::ir
