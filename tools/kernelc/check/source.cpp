// Follows the FP64 contracts through a function's ops.
#include "tools/kernelc/check/source.hpp"

#include <algorithm>

#include "tools/kernelc/formats/fault.hpp"

namespace kernelc::check {
namespace {

std::map<std::string, Reference>& references() {
  static std::map<std::string, Reference> registered;
  return registered;
}

std::vector<Expected> pick(const std::vector<Expected>& values, const std::vector<size_t>& numbers) {
  std::vector<Expected> picked;
  picked.reserve(numbers.size());
  for (const size_t number : numbers) picked.push_back(values.at(number));
  return picked;
}

}  // namespace

bool register_reference(const std::string& op_name, Reference reference) {
  return references().emplace(op_name, reference).second;
}

std::vector<Expected> evaluate(const SourceFunction& function, const std::vector<Input>& arguments,
                               Workers& workers) {
  std::vector<Expected> values;
  values.reserve(arguments.size() + function.ops.size());
  for (const auto& [tensor, pattern] : arguments)
    values.push_back({"the copy of an argument", tensor, {}, pattern});
  for (const SourceOp& op : function.ops) {
    const std::vector<Expected> inputs = pick(values, op.inputs);
    const auto is_promised = [](const Expected& input) {
      return input.has_contract() && input.nearest.dtype == formats::Dtype::kF64;
    };
    if (references().contains(op.name) && std::ranges::all_of(inputs, is_promised)) {
      values.push_back(formats::at_place(fmt::format("{}: checking {}", op.location, op.name),
                                         [&] { return references().at(op.name)(op, inputs, workers); }));
    } else {
      values.resize(values.size() + op.results.size());
    }
  }
  return pick(values, function.returns);
}

}  // namespace kernelc::check
