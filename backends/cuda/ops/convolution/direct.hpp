// The launcher of a `conv` whose filters each read one channel.
#pragma once

#include "backends/cuda/host/operation.hpp"

namespace kernelc::cuda {

MakeOperation make_depthwise;

}  // namespace kernelc::cuda
