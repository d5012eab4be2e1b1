// Compiles translation units, through the host's cache.
#pragma once

#include <kernelc/plugin.hpp>

#include "backends/cuda/host/jit/nvrtc.hpp"
#include "backends/cuda/host/operation.hpp"

namespace kernelc::cuda {

// For a bundle. For each unit: NAME.cu, NAME.ptx, NAME.cubin and ptxas's report NAME.log. Then the index.
std::vector<plugin::File> compile_ops(const plugin::Host& host, const Target& target,
                                      std::span<const plugin::Op> ops);

// For this process, on all its cores. The outputs are in the units' order.
std::vector<NvrtcOutput> compile_in_parallel(const plugin::Host& host, const Target& target,
                                             std::span<const TranslationUnit> units);

}  // namespace kernelc::cuda
