// What host and kernels must agree on for routing, dispatching and combining.
#pragma once

#include "backends/common/fusion/expr_arguments.hpp"
#include "backends/cuda/device/arguments.hpp"
#include "numerics/experts/routing.hpp"

namespace kernelc::cuda {

inline constexpr int kBlockWarps = kBlockThreads / kWarpThreads;

struct RouteArguments {
  static constexpr int kWarps = 4;

  backends::Strided logits;
  backends::Strided bias;
  backends::Strided weights;
  backends::Strided picks;
  int64_t tokens;
  int32_t experts;
};

// Each warp of the grid takes the next `warp_picks` picks. A pick's bin is its expert, or one more bin if it is
// bad.
struct SortPicksArguments {
  backends::Strided picks;
  backends::Strided offsets;
  backends::Strided slots;
  uint32_t* counts;  // [block][bin], if there are several blocks
  uint64_t* bad_index;
  uint32_t count;
  uint32_t top_k;
  uint32_t warp_picks;
  bool skips;  // whether a pick may be -1
};

// A warp takes a run of one token's columns for each of its lanes.
struct TokenRuns {
  backends::Strided slots;
  int64_t tokens;
  int64_t top_k;
  int64_t columns;
  int64_t rows;  // that the slots point to

  KC_HD int64_t across(int run) const { return divide_up(columns, int64_t{run} * kWarpThreads); }
};

struct ScatterArguments {
  TokenRuns runs;
  backends::Strided x;
  backends::Strided data;
  backends::Strided scales;
};

struct CombineArguments {
  TokenRuns runs;
  backends::Strided rows;
  backends::Strided weights;
  uint64_t* bad_index;
  backends::ExprArguments epilogue;
};

}  // namespace kernelc::cuda
