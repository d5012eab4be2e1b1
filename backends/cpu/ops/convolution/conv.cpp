// The op `conv`.
#include "backends/cpu/core/step.hpp"

namespace kernelc::cpu {

std::unique_ptr<Operation> make_conv(const Machine& /*machine*/, const plugin::Op& /*op*/) {
  backends::require(false, "conv", "this backend has no kernel for it");
  return nullptr;
}

}  // namespace kernelc::cpu
