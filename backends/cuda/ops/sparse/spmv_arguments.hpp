// What host and kernels must agree on for `sparse.spmv`.
#pragma once

#include "backends/cuda/device/emulation_arguments.hpp"
#include "backends/cuda/ops/sparse/arguments.hpp"

namespace kernelc::cuda {

struct SpmvArguments {
  // A lane takes this many entries at a time.
  static constexpr int kLaneEntries = 4;

  backends::ExprArguments epilogue;
  backends::Strided values;
  backends::Strided x;
  const sparse::Header* format;
  void* partials;  // [vector][piece of a hub]
  int32_t heads;
  int32_t features;
  int32_t lane_bits;  // 2^this lanes share a piece that is not long
  EmulationCounters counters;
};

}  // namespace kernelc::cuda
