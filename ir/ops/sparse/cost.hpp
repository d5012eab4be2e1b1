// The plan op of a sparse matrix times vectors, and its cost by each method.
#pragma once

#include "ir/cost/bandwidth_bound.hpp"
#include "ir/cost/plan_op.hpp"

namespace kernelc::ir {

extern const BandwidthBoundModel kSpmvModel;
extern const PlanOp kSpmv;

// What a kernel does for each entry and head of its first input, a format.
struct Sweep {
  std::vector<size_t> multiplied;  // an input of [rows, heads, d] for each time that d multiply-adds are made
  bool has_softmax = false;
};

// The rows that entries gather are taken to stay in the cache.
LaunchCost sweep_over_entries(const LaunchView& launch, const Sweep& sweep);

}  // namespace kernelc::ir
