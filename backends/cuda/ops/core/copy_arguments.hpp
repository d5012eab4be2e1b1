// What host and kernel must agree on for `copy`.
#pragma once

#include "backends/cuda/device/arguments.hpp"

namespace kernelc::cuda {

struct CopyArguments {
  static constexpr int kMaxRank = 9;  // a tensor's axes, and the two parts of a complex element
  struct Axis {
    int64_t size;
    int64_t from_bytes;
    int64_t to_bytes;
  };

  const uint8_t* from;
  uint8_t* to;
  int64_t elements;
  int32_t element_bytes;
  int32_t rank;
  Axis axes[kMaxRank];  // fastest first
};

}  // namespace kernelc::cuda
