// `gemm` on complex operands.
#pragma once

#include "backends/cuda/host/operation.hpp"

namespace kernelc::cuda {

MakeOperation make_complex_gemm;

}  // namespace kernelc::cuda
