#include "ir/cost/kernel_cost.hpp"

#include <utility>

#include "ir/cost/amounts.hpp"

namespace kernelc::ir {

using plan::constant;
using plan::Expression;
using plan::spec;

Expression KernelCost::unit_seconds(const Method& method) const {
  return over(operations, times(method.unit.efficiency, spec(method.unit.rate)));
}

Expression KernelCost::instructions() const { return plus(plus(splitting, rebuilding), others); }

Expression KernelCost::compute_seconds(const Method& method) const {
  return plus(plus(unit_seconds(method), over(instructions(), spec("scalar"))), epilogue.seconds());
}

Expression KernelCost::memory_seconds() const { return over(bytes, spec("bandwidth")); }

Expression seconds_of(const KernelCosts& kernels, const Method& method) {
  Expression total = times(static_cast<double>(kernels.size()), spec("launch"));
  for (const KernelCost& kernel : kernels) {
    if (kernel.bytes != constant(0))
      total = plus(std::move(total), max(kernel.compute_seconds(method), kernel.memory_seconds()));
  }
  return total;
}

}  // namespace kernelc::ir
