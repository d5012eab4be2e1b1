// The op `pool`.
#include "backends/cpu/core/step.hpp"

namespace kernelc::cpu {

std::unique_ptr<Operation> make_pool(const Machine& /*machine*/, const plugin::Op& /*op*/) {
  backends::require(false, "pool", "this backend has no kernel for it");
  return nullptr;
}

}  // namespace kernelc::cpu
