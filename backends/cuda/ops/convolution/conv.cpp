// The op `conv`.
#include "backends/cuda/host/operation.hpp"

namespace kernelc::cuda {

std::unique_ptr<Operation> make_conv(const Target& /*target*/, const plugin::Op& /*op*/) {
  backends::require(false, "conv", "this backend has no kernel for it");
  return nullptr;
}

}  // namespace kernelc::cuda
