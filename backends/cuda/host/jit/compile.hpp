// Compiles the kernels of a plan's ops, a unit at a time, through the host's cache.
#pragma once

#include <kernelc/plugin.hpp>

#include "backends/cuda/host/target.hpp"

namespace kernelc::cuda {

// For each unit: NAME.cu, NAME.ptx, NAME.cubin and ptxas's report NAME.log. Then the index.
std::vector<plugin::File> compile_ops(const plugin::Host& host, const Target& target,
                                      std::span<const plugin::Op> ops);

}  // namespace kernelc::cuda
