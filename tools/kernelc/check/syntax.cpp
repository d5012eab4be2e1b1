// Turns kc_parse's tree into one flat list of ops. A region's ops follow their op, between "begin" and "end".
#include <algorithm>
#include <charconv>
#include <cstdlib>
#include <nlohmann/json.hpp>
#include <ranges>
#include <set>

#include "tools/kernelc/check/source.hpp"

namespace kernelc::check {
namespace {

using Json = nlohmann::json;

long double number_of(const Json& json) {
  if (json.is_object()) return std::strtod(json.at("real").get<std::string>().c_str(), nullptr);
  return json.is_boolean() ? static_cast<long double>(json.get<bool>()) : json.get<long double>();
}

void flatten(const Json& list, SourceOp::Numbers& numbers) {
  for (const Json& item : list) item.is_array() ? flatten(item, numbers) : numbers.push_back(number_of(item));
}

std::string from_hexadecimal(const std::string& digits) {
  std::string bytes(digits.size() / 2, '\0');
  for (size_t at = 0; at < bytes.size(); ++at)
    std::from_chars(&digits[2 * at], &digits[2 * at + 2], reinterpret_cast<unsigned char&>(bytes[at]), 16);
  return bytes;
}

SourceOp::Attribute attribute_of(const Json& json) {
  if (json.is_string()) return json.get<std::string>();
  if (json.contains("bytes")) return from_hexadecimal(json.at("bytes").get_ref<const std::string&>());
  if (!json.is_array()) return number_of(json);
  if (!json.empty() && json.front().is_string()) {
    std::string words;
    for (const Json& word : json) words += word.get<std::string>() + ' ';
    return words;
  }
  SourceOp::Numbers numbers;
  flatten(json, numbers);
  return numbers;
}

// The compiler drops an op whose results are unused, so a bad index in it is no fault of the run.
void drop_unused(Json& block, std::set<size_t>& used) {
  for (const Json& id : block.at("yields")) used.insert(id.get<size_t>());
  auto& ops = block.at("ops").get_ref<Json::array_t&>();
  for (Json& op : std::views::reverse(ops)) {
    if (std::ranges::none_of(op.at("results"), [&](const Json& value) { return used.contains(value.at("id")); })) {
      op = nullptr;
      continue;
    }
    for (const Json& id : op.at("inputs")) used.insert(id.get<size_t>());
    for (Json& region : op.at("regions")) drop_unused(region, used);
  }
  std::erase_if(ops, [](const Json& op) { return op.is_null(); });
}

class Flattener {
 public:
  Flattener(const Json& functions, const Defaults& defaults) : functions_(functions), defaults_(defaults) {}

  SourceFunction flatten(const std::string& entry) && {
    std::vector<size_t> arguments;
    while (values_ < functions_.at(entry).at("arguments").size()) arguments.push_back(values_++);
    function_.returns = call(entry, arguments);
    return std::move(function_);
  }

 private:
  // From a function's own ids to the numbers of the flat list. Each call has its own.
  using Numbering = std::map<size_t, size_t>;

  static std::vector<size_t> numbers_of(const Json& ids, const Numbering& numbering) {
    std::vector<size_t> numbers;
    for (const Json& id : ids) numbers.push_back(numbering.at(id));
    return numbers;
  }

  static void bind(const Json& values, const std::vector<size_t>& numbers, Numbering& numbering) {
    for (size_t i = 0; i < values.size(); ++i) numbering[values[i].at("id")] = numbers.at(i);
  }

  std::vector<size_t> call(const std::string& name, const std::vector<size_t>& arguments) {
    const Json& body = functions_.at(name);
    Numbering numbering;
    bind(body.at("arguments"), arguments, numbering);
    return add_block(body, numbering);
  }

  void add(SourceOp op, const Json& results, Numbering& numbering) {
    for (const Json& value : results) {
      numbering[value.at("id")] = values_++;
      op.results.push_back(value.at("type"));
    }
    function_.ops.push_back(std::move(op));
  }

  void add_op(const Json& op, Numbering& numbering) {
    const std::vector<size_t> inputs = numbers_of(op.at("inputs"), numbering);
    if (op.at("op") == "func.call") {
      bind(op.at("results"), call(op.at("attributes").at("callee"), inputs), numbering);
      return;
    }
    const std::string location = op.at("location");
    SourceOp flat{op.at("op"), location, {}, inputs, {}, defaults_};
    for (const auto& [key, value] : op.at("attributes").items()) flat.attributes[key] = attribute_of(value);
    const size_t index = function_.ops.size();
    add(std::move(flat), op.at("results"), numbering);
    SourceOp::Numbers lengths;
    for (const Json& region : op.at("regions")) {
      const size_t first = function_.ops.size();
      add({"begin", location}, region.at("arguments"), numbering);
      add({"end", location, {}, add_block(region, numbering)}, Json::array(), numbering);
      lengths.push_back(static_cast<long double>(function_.ops.size() - first));
    }
    if (!lengths.empty()) function_.ops[index].attributes["regions"] = lengths;
  }

  // Gives what the block yields.
  std::vector<size_t> add_block(const Json& block, Numbering& numbering) {
    for (const Json& op : block.at("ops")) add_op(op, numbering);
    return numbers_of(block.at("yields"), numbering);
  }

  const Json& functions_;
  const Defaults& defaults_;
  SourceFunction function_;
  size_t values_ = 0;
};

}  // namespace

SourceFunction read_source(const std::string& syntax, const std::string& entry, const Defaults& defaults) {
  Json functions = Json::parse(syntax);
  for (Json& function : functions) {
    std::set<size_t> used;
    drop_unused(function, used);
  }
  return Flattener(functions, defaults).flatten(entry);
}

}  // namespace kernelc::check
