#include "codegen/sample_call.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <kernelc/kernelc.hpp>

namespace kernelc::codegen {

Scenario scenario_of(const SampleCall& call, const plan::Function& function) {
  if (call.arguments.size() != function.arguments.size()) {
    throw Error(KC_ERROR_INVALID_CALL, fmt::format("@{} has {} arguments, but {} are described", function.name,
                                                   function.arguments.size(), call.arguments.size()));
  }
  Scenario scenario;
  for (size_t i = 0; i < call.arguments.size(); ++i) {
    const SampleCall::Argument& sample = call.arguments[i];
    const plan::Parameter& argument = function.arguments[i];
    std::vector<int64_t> declared = argument.shape;
    if (function.values[argument.value].kind == KC_OPERAND_SPARSE)
      declared.insert(declared.begin() + 2, plan::kDynamic);
    if (!std::ranges::equal(declared, sample.shape, [](int64_t wanted, int64_t given) {
          return given >= 0 && (wanted == plan::kDynamic || wanted == given);
        })) {
      throw Error(KC_ERROR_INVALID_VALUE, fmt::format("argument '{}' of @{} can't have the sizes [{}]",
                                                      argument.name, function.name, fmt::join(sample.shape, ", ")));
    }
    scenario.shapes[argument.value] = sample.shape;
    if (const auto entries = argument.entries)
      scenario.shapes[*entries] = {sample.shape.begin() + 2, sample.shape.end()};
    scenario.scalars[argument.value] = sample.integer;
    if (sample.bound) scenario.bound.insert(argument.value);
    if (sample.values != nullptr && function.values[argument.value].kind == KC_OPERAND_TENSOR)
      scenario.values[argument.value] = sample.values;
  }
  return scenario;
}

}  // namespace kernelc::codegen
