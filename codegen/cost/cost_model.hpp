// How long an f64 op takes: a roofline for each kernel, after Matsuoka's Tensor-Memory Equilibrium model.
// docs/internals/cost-model.md gives the formulas.
#pragma once

#include <string>
#include <vector>

#include "ir/interfaces/methods.hpp"

namespace kernelc::codegen {

// Amounts are over the sizes, and times also over the specs of plan::Target.
struct KernelCost {
  std::string name;
  plan::Expression operations;  // on the method's unit, a multiply-add counting two
  // Instructions, over all lanes.
  plan::Expression splitting;
  plan::Expression rebuilding;
  plan::Expression others;
  plan::Expression bytes;

  plan::Expression unit_seconds(const ir::Method& method) const;
  plan::Expression instructions() const;
  plan::Expression compute_seconds(const ir::Method& method) const;
  plan::Expression memory_seconds() const;
};
using KernelCosts = std::vector<KernelCost>;

// The name of a Method that stands for the exact sparse product.
inline constexpr std::string_view kExactMethod = "exact";

// The kernels that a method launches, in order, on data that needs no fallback.
KernelCosts gemm_kernels(const ir::Method& method, const ir::GemmSizes& sizes);
KernelCost bandwidth_bound_kernel(const ir::Method& method, const ir::BandwidthBoundOp& bandwidth_bound);

// For each kernel, a launch and then the longer of its two times.
plan::Expression seconds_of(const KernelCosts& kernels, const ir::Method& method);

inline constexpr ir::CostModel kCostModel{
    [](const ir::Method& method, const ir::GemmSizes& sizes) {
      return seconds_of(gemm_kernels(method, sizes), method);
    },
    [](const ir::Method& method, const ir::BandwidthBoundOp& bandwidth_bound) {
      return seconds_of({bandwidth_bound_kernel(method, bandwidth_bound)}, method);
    },
    [](const ir::Method& method, const ir::BandwidthBoundOp& bandwidth_bound) {
      return bandwidth_bound_kernel(method, bandwidth_bound).compute_seconds(method);
    },
};

}  // namespace kernelc::codegen
