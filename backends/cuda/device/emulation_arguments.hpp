// Parts of the arguments of kernels that emulate FP64 in registers, or sum exactly.
#pragma once

#include "backends/cuda/device/arguments.hpp"
#include "numerics/exact/long_accumulator.hpp"

namespace kernelc::cuda {

// Where an emulated kernel counts. All are null if nothing is counted.
struct EmulationCounters {
  uint64_t* products;
  uint64_t* sums;
  uint64_t* rejected;
  uint64_t* redone;
};

struct LongAccumulator {
  int64_t digits[numerics::kAccumulatorDigits];
  uint64_t specials;
};

}  // namespace kernelc::cuda
