#include "ir/cost/bandwidth_bound.hpp"

#include <utility>

#include "ir/cost/amounts.hpp"

namespace kernelc::ir {

using plan::constant;
using plan::Expression;

std::vector<Method> BandwidthBoundModel::methods_on(const plan::Target& target) const {
  std::vector<Method> methods;
  if (const plan::Target::Unit* unit = unit_named(target, native_unit)) methods.push_back({"native", *unit});
  if (int64_unit.empty() || unit_named(target, int64_unit) != nullptr) methods.push_back({"int64"});
  for (const plan::Target::Unit& unit : target.units) {
    if (unit.name == "sliced.int8" || unit.name == "sliced.fp8")
      methods.push_back({unit.name.substr(unit.name.find('.') + 1), unit});
  }
  return methods;
}

Expression BandwidthBoundModel::seconds(const Method& method, const BandwidthBoundSizes& sizes) const {
  return seconds_of({kernel(method, sizes)}, method);
}

Fp64Work BandwidthBoundModel::work(const plan::Target& target, std::string chosen, double rows, double terms,
                                   double vectors) const {
  const BandwidthBoundSizes sizes{constant(rows), constant(terms), constant(vectors)};
  return {2 * terms * vectors, methods_on(target), std::move(chosen),
          [cost = kernel, sizes](const Method& method) { return KernelCosts{cost(method, sizes)}; }};
}

Multiplier multiplier_of(const Method& method) {
  using enum Multiplier;
  if (method.name == "native") return kFp64;
  if (method.unit.rate.empty()) return kInt64;
  return method.unit.rate == "f16" ? kF16Slices : method.unit.rate == "fp8" ? kFp8Slices : kInt8Slices;
}

KernelCost InstructionCounts::kernel(std::string name, const Expression& terms, const Expression& results,
                                     Expression bytes) const {
  return {std::move(name),
          times(2 * multiply_adds, terms),
          times(splitting, terms),
          times(rebuilding, results),
          plus(times(multiplying, terms), times(storing, results)),
          std::move(bytes)};
}

}  // namespace kernelc::ir
