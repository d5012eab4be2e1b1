// How long an f64 op takes by one method: a roofline for each kernel, after Matsuoka's Tensor-Memory Equilibrium
// model. docs/internals/cost-model.md gives the formulas.
//
// Each family counts the instructions of its CUDA kernels. A kernel's total is fitted to the SASS that it executes,
// and tests/ops/models/test_explain.py holds it to that. How a fused kernel's total divides is an estimate.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "ir/cost/arithmetic.hpp"
#include "ir/cost/methods.hpp"

namespace kernelc::ir {

inline constexpr double kF64Bytes = 8;

// Amounts are over the sizes, and times also over the specs of plan::Target.
struct KernelCost {
  std::string name;
  plan::Expression operations;  // on the method's unit, a multiply-add counting two
  // Instructions, over all lanes.
  plan::Expression splitting;
  plan::Expression rebuilding;
  plan::Expression others;
  plan::Expression bytes;
  Arithmetic epilogue;

  plan::Expression unit_seconds(const Method& method) const;
  plan::Expression instructions() const;
  plan::Expression compute_seconds(const Method& method) const;
  plan::Expression memory_seconds() const;
};
using KernelCosts = std::vector<KernelCost>;

// For each kernel, a launch and then the longer of its two times.
plan::Expression seconds_of(const KernelCosts& kernels, const Method& method);

// An operand whose values the host has given. Its strides count elements.
struct KnownOperand {
  const void* data = nullptr;
  std::vector<int64_t> strides;
};

// What a method's fallback is predicted to do on known operands. The shares are those of the report.
struct FallbackForecast {
  double rejected = 0;
  double redone = 0;
  bool skips = false;   // a sample sends everything to the fallback
  double seconds = 0;   // of the fallback alone
  KernelCosts kernels;  // the others, on these operands
};

// An f64 op of known sizes, with every method that could run it.
struct Fp64Work {
  double operations = 0;        // as FP64 units would count them
  std::vector<Method> methods;  // native comes first
  std::string chosen;           // the name of the method that the plan takes
  std::function<KernelCosts(const Method&)> kernels;
  // For a method that is not native, from the launch's first two inputs. It is null if the op can't tell.
  std::function<FallbackForecast(const Method&, const KnownOperand&, const KnownOperand&)> forecast;
};

}  // namespace kernelc::ir
