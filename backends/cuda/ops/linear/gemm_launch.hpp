// From the operands of a launch to the argument of the native FP64 kernels.
#pragma once

#include "backends/cuda/host/operands.hpp"
#include "backends/cuda/ops/linear/gemm_arguments.hpp"

namespace kernelc::cuda {

// For a launch with the inputs `a` and `b`, the optional input `c` and the output `out`.
template <class Launch>
GemmArguments gemm_of(const Launch& launch, const numerics::Epilogue& epilogue,
                      const numerics::Triangle& triangle = {}) {
  return {matrices_of(launch.a), matrices_of(launch.b), launch.sizes.k, results_of(launch, epilogue, triangle)};
}

}  // namespace kernelc::cuda
