// The op `pool`.
#include "backends/cuda/host/operation.hpp"

namespace kernelc::cuda {

std::unique_ptr<Operation> make_pool(const Target& /*target*/, const plugin::Op& /*op*/) {
  backends::require(false, "pool", "this backend has no kernel for it");
  return nullptr;
}

}  // namespace kernelc::cuda
