// Where the entries of an FP64 product go.
#pragma once

#include "backends/cpu/core/kernels.hpp"

namespace kernelc::cpu {

// For a launch with the output `out` and the optional input `c`.
template <class Launch>
Destination destination_of(const Launch& launch, const numerics::Epilogue& epilogue, int64_t batch,
                           const numerics::Triangle& triangle = {}) {
  return {epilogue, matrix_of(launch.c != nullptr ? *launch.c : launch.out, batch), matrix_of(launch.out, batch),
          triangle};
}

}  // namespace kernelc::cpu
