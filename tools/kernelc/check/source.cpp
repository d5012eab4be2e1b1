// Reading a function's source ops, and walking them.
#include "tools/kernelc/check/source.hpp"

#include <nlohmann/json.hpp>

#include "tools/kernelc/formats/fault.hpp"

namespace kernelc::check {
namespace {

using Json = nlohmann::json;

std::map<std::string, Reference>& references() {
  static std::map<std::string, Reference> registered;
  return registered;
}

double parse_number(const Json& json) {
  if (json.is_object()) return std::stod(json.at("real").get<std::string>());
  return json.is_boolean() ? static_cast<double>(json.get<bool>()) : json.get<double>();
}

SourceOp::Attribute parse_attribute(const Json& json) {
  if (json.is_string()) return json.get<std::string>();
  if (!json.is_array()) return parse_number(json);
  SourceOp::Numbers numbers;
  for (const Json& item : json) {
    numbers.push_back(item.is_number_integer() ? item.get<long double>() : parse_number(item));
  }
  return numbers;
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

SourceFunction parse_source(const std::string& description) {
  const Json json = Json::parse(description);
  SourceFunction function{{}, json.at("returns").get<std::vector<size_t>>()};
  for (const Json& item : json.at("source")) {
    SourceOp op{item.at("op"), item.at("location"), {}, item.at("inputs"), item.at("results")};
    for (const auto& [key, value] : item.at("attributes").items()) op.attributes[key] = parse_attribute(value);
    function.ops.push_back(std::move(op));
  }
  return function;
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
