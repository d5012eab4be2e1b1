#include "ir/ops/experts/linear/cost.hpp"

#include "ir/ops/linear/cost.hpp"

namespace kernelc::ir {
namespace {

LaunchCost grouped_cost(const LaunchView& launch) { return matmul_cost(launch, 1 + launch.integer("gated")); }

std::vector<size_t> grouped_aligned_inputs(const plan::Op& op) {
  std::vector<size_t> inputs = matmul_aligned_inputs(op);
  if (op.attributes.at("gated") == plan::Attribute(int64_t{0})) return inputs;
  // The gate's weights follow the two operands, their scales, the offsets and the bias.
  const size_t scales =
      op.attributes.count("a_block") + op.attributes.count("b_block") + op.attributes.count("tensor_scaled");
  inputs.push_back(3 + scales + std::get<int64_t>(op.attributes.at("bias")));
  return inputs;
}

}  // namespace

const PlanOp kGroupedMatmul("grouped_matmul", grouped_cost, {.aligned_inputs = grouped_aligned_inputs});

}  // namespace kernelc::ir
