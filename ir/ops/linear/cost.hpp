// The plan ops of dense products, and their costs.
#pragma once

#include "ir/cost/bandwidth_bound.hpp"
#include "ir/cost/plan_op.hpp"

namespace kernelc::ir {

// A product is thin if its result has no more rows, or no more columns, than this.
inline constexpr int64_t kMostThinVectors = 8;

extern const BandwidthBoundModel kThinProductModel;
extern const PlanOp kThinProduct;
extern const PlanOp kGemm;
extern const PlanOp kMatmul;

// The cost of so many products of a launch's first input, [batch, m, k], by its second, [batch, n, k].
LaunchCost matmul_cost(const LaunchView& launch, int64_t products);
// For each byte of its b.
Instructions fp4_widening(const LaunchView& launch);
// Those two inputs, and their MX scales, which are loaded several to a word.
std::vector<size_t> matmul_aligned_inputs(const plan::Op& op);

}  // namespace kernelc::ir
