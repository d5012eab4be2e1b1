#include "codegen/cost/iteration_totals.hpp"

#include <algorithm>

namespace kernelc::codegen {
namespace {

using plan::Json;

bool is_same_op(const Json& one, const Json& other) {
  return std::ranges::all_of(std::array{"location", "plan", "fp64"},
                             [&](const char* key) { return one.value(key, Json()) == other.value(key, Json()); });
}

// Of a flattened op.
bool is_amount(const std::string& pointer) {
  return std::ranges::any_of(std::array{"seconds", "bytes", "operations", "instructions"},
                             [&](const char* word) { return pointer.find(word) != std::string::npos; });
}

// A speedup is summed as the time that it is relative to. This is the pointer to the time beside it.
std::optional<std::string> seconds_beside(const std::string& pointer) {
  if (!pointer.ends_with("/speedup")) return std::nullopt;
  return pointer.substr(0, pointer.rfind('/')) + "/seconds";
}

}  // namespace

void IterationTotals::add(const Json& ops) {
  for (const Json& op : ops) {
    const double runs = op.at("times").is_null() ? 1 : op.at("times").get<double>();
    if (runs <= 0) continue;
    auto total = std::ranges::find_if(totals_, [&](const Total& each) { return is_same_op(each.longest, op); });
    if (total == totals_.end()) total = totals_.insert(total, {op, Json::object()});
    total->runs += runs;
    total->varies = total->varies || op.contains("varies") || op.at("shape") != total->longest.at("shape");
    if (op.at("seconds") > total->longest.at("seconds")) total->longest = op;
    const Json flat = op.flatten();
    for (const auto& [pointer, number] : flat.items()) {
      const std::optional<std::string> seconds = seconds_beside(pointer);
      if (!number.is_number() || (!seconds && !is_amount(pointer))) continue;
      const double amount = number.get<double>() * (seconds ? flat.at(*seconds).get<double>() : 1);
      total->sums[pointer] = total->sums.value(pointer, 0.0) + runs * amount;
    }
  }
}

Json IterationTotals::ops(const Json& times) const {
  Json all = Json::array();
  for (const Total& total : totals_) {
    Json& op = all.emplace_back(total.longest);
    const bool is_open = op.at("times").is_null() || times.is_null();
    op["times"] = is_open ? Json() : Json(times.get<double>() * total.runs);
    if (total.varies) op["varies"] = true;
    // What the data decides is counted once, and that is then the whole loop.
    const double runs = is_open ? 1 : total.runs;
    for (const auto& [pointer, sum] : total.sums.items()) {
      const std::optional<std::string> seconds = seconds_beside(pointer);
      op[Json::json_pointer(pointer)] =
          sum.get<double>() / (seconds ? total.sums.at(*seconds).get<double>() : runs);
    }
  }
  return all;
}

}  // namespace kernelc::codegen
