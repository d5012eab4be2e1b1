// What host and kernels must agree on for `thin_product`.
#pragma once

#include "backends/common/fusion/expr_arguments.hpp"
#include "backends/cuda/device/emulation_arguments.hpp"

namespace kernelc::cuda {

struct ThinArguments {
  static constexpr int kBlockRows = 16 * kBlockThreads / kWarpThreads;
  // The terms of b that a block holds at a time.
  static constexpr int kSegmentK = 256;

  backends::ExprArguments epilogue;
  backends::Strided a;
  backends::Strided b;
  backends::Strided c;
  numerics::Epilogue update;
  int64_t batch;
  int64_t rows;
  int64_t terms;
  int64_t part_terms;  // a whole number of segments
  int32_t parts;
  int32_t vectors;
  double* partials;  // [part][batch][row][vector], if there are several parts
  EmulationCounters counters;
};

}  // namespace kernelc::cuda
