// What the fallback of a product by residues costs, beside the residues and on given operands.
#pragma once

#include "ir/ops/ozaki/linear/cost.hpp"

namespace kernelc::ir {

// As the attributes of residue.scale: for one low-precision product, over the fallback's time for one multiply-add.
struct ResidueCosts {
  double split;
  double product;
  double rebuild;
};

// On the target's specs. The problem's sizes don't count. Nothing if the specs can't tell.
std::optional<ResidueCosts> residue_costs(const Method& method, GemmProblem problem, const plan::Target& target);

// Tries the guard on a sample of the entries. The problem's sizes are constants, and the operands are
// [batch, rows, k]. `is_sampled` says whether the product may skip its residues.
FallbackForecast forecast_fallback(const Method& method, GemmProblem problem, const plan::Target& target,
                                   const KnownOperand& a, const KnownOperand& b, bool is_sampled);

}  // namespace kernelc::ir
