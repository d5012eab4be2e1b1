// What host and kernels must agree on for `reduce`.
#pragma once

#include "backends/common/fusion/expr_arguments.hpp"
#include "backends/cuda/device/emulation_arguments.hpp"

namespace kernelc::cuda {

// A result's terms are counted in runs, which lie along the fastest reduced axis.
struct ReduceArguments {
  backends::ExprArguments prologue;  // over the kept axes, and then the others
  backends::ExprArguments epilogue;
  backends::Strided companion;  // the factors of an exact dot product, or the terms' positions
  int64_t kept[backends::kAxes];
  int64_t reduced[backends::kAxes];
  int64_t results;
  int64_t runs;
  int64_t line_runs;
  int64_t part_runs;
  int64_t items;  // a block's results, times the parts
  int32_t parts;
  int32_t depth_shift;  // 2^this threads share a part of a result
  bool is_across;       // whether neighbouring threads have different results
  void* partials;       // [part][result], or for exact sums a zeroed LongAccumulator for each result
};

}  // namespace kernelc::cuda
