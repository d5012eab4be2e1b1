// The methods of an f64 product, native or by residues, and the cost of each.
#pragma once

#include "ir/cost/plan_op.hpp"
#include "numerics/ozaki/choice.hpp"

namespace kernelc::ir {

struct Fp64Contract {
  std::string name = "standard";  // or "normwise", "exact" or "bits"
  int bits = 0;

  bool rounds_once() const { return name == "exact" || name == "bits"; }
};

// A batch of products of [m, k] by [k, n].
struct GemmProblem {
  plan::Expression batch, m, n, k;
  bool reads_c = false;
  Fp64Contract contract;
  std::optional<int> prepared;  // the side, 0 or 1, whose operand has been split beforehand
  std::string triangle = "full";
  bool is_complex = false;
  std::optional<numerics::Choice> choice;  // what the data asks for, if it is known. Otherwise it is normal data
};

// How many entries of each result are computed.
plan::Expression computed_entries(const GemmProblem& problem);

// Those that can meet the contract, in the order of the target's units.
std::vector<Method> gemm_methods(const plan::Target& target, const Fp64Contract& contract);

// The moduli of a method that is not native.
numerics::Scheme scheme_of(const Method& method, const GemmProblem& problem);

// The kernels that a method launches, in order. The fallback has no work.
KernelCosts gemm_kernels(const Method& method, const GemmProblem& problem);

// On data that needs no fallback.
plan::Expression gemm_seconds(const Method& method, const GemmProblem& problem);

// For a launch whose first inputs are a and b, and which completes an f64 product.
Fp64Work gemm_work(const LaunchView& launch, std::span<const plan::Op* const> helpers);

extern const PlanOp kResidueSummarize;
extern const PlanOp kResidueScale;
extern const PlanOp kResidueSplit;
extern const PlanOp kResidueProduct;
extern const PlanOp kResidueReconstruct;
extern const PlanOp kResidueFallback;

}  // namespace kernelc::ir
