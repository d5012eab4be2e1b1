#include "tools/kernelc/check/residual.hpp"

#include <utility>

namespace kernelc::check {
namespace {

std::map<std::string, ResidualCheck>& registered() {
  static std::map<std::string, ResidualCheck> checks;
  return checks;
}

}  // namespace

bool register_residual_checks(std::map<std::string, ResidualCheck> checks) {
  registered().merge(checks);
  return checks.empty();
}

void check_residuals(const SourceFunction& function, const std::vector<Input>& arguments,
                     const std::vector<formats::Dense>& results, Workers& workers, std::vector<Finding>& findings) {
  std::map<size_t, const formats::Dense*> known;
  for (size_t index = 0; index < results.size(); ++index) known[function.returns[index]] = &results[index];
  for (size_t index = 0; index < arguments.size(); ++index) known[index] = &arguments[index].tensor;
  size_t end = arguments.size();
  for (const SourceOp& op : function.ops) {
    const size_t first = std::exchange(end, end + op.results.size());
    if (!registered().contains(op.name) || !known.contains(first) ||
        !std::ranges::all_of(op.inputs, [&](size_t input) { return known.contains(input); })) {
      continue;
    }
    plain::Values inputs;
    for (const size_t input : op.inputs) inputs.emplace_back(*known.at(input));
    KnownResults own(op.results.size());
    for (size_t value = first; value < end; ++value) {
      if (known.contains(value)) own[value - first].emplace(*known.at(value));
    }
    const std::optional<Finding> finding = registered().at(op.name)(op, inputs, own, workers);
    for (size_t index = 0; finding && index < results.size(); ++index) {
      const size_t value = function.returns[index];
      if (value >= first && value < end && known.at(value) == &results[index]) findings[index] = *finding;
    }
  }
}

}  // namespace kernelc::check
