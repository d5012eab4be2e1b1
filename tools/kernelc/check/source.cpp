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

std::map<std::string, Reference>& complex_references() {
  static std::map<std::string, Reference> registered;
  return registered;
}

// Null if the op has none for these inputs.
Reference reference_for(const SourceOp& op, const std::vector<Expected>& inputs) {
  const auto is_promised = [](const Expected& input) {
    return input.has_contract() && part_dtype(input.nearest.dtype) == formats::Dtype::kF64;
  };
  const bool has_complex =
      std::ranges::any_of(inputs, [](const Expected& input) { return is_complex(input.nearest.dtype); });
  const auto& known = has_complex && complex_references().contains(op.name) ? complex_references() : references();
  return known.contains(op.name) && std::ranges::all_of(inputs, is_promised) ? known.at(op.name) : nullptr;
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

bool register_complex_reference(const std::string& op_name, Reference reference) {
  return complex_references().emplace(op_name, reference).second;
}

Expected on_reals(SourceOp op, const std::vector<Expected>& inputs, Workers& workers) {
  constexpr std::string_view kComplex = "complex<f64>";
  std::string& type = op.results.at(0);
  if (const size_t at = type.find(kComplex); at != std::string::npos) type.replace(at, kComplex.size(), "f64");
  return references().at(op.name)(op, inputs, workers);
}

std::vector<Expected> evaluate(const SourceFunction& function, const std::vector<Input>& arguments,
                               Workers& workers) {
  std::vector<Expected> values;
  values.reserve(arguments.size() + function.ops.size());
  for (const auto& [tensor, pattern] : arguments)
    values.push_back({"the copy of an argument", tensor, {}, pattern});
  for (const SourceOp& op : function.ops) {
    const std::vector<Expected> inputs = pick(values, op.inputs);
    if (const Reference reference = reference_for(op, inputs)) {
      values.push_back(formats::at_place(fmt::format("{}: checking {}", op.location, op.name),
                                         [&] { return reference(op, inputs, workers); }));
    } else {
      values.resize(values.size() + op.results.size());
    }
  }
  return pick(values, function.returns);
}

}  // namespace kernelc::check
