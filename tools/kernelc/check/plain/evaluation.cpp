#include "tools/kernelc/check/plain/evaluation.hpp"

#include <bit>

#include "tools/kernelc/formats/fault.hpp"

namespace kernelc::check::plain {
namespace {

// Tensor cores truncate their sums, so errors of one sign must be tried too.
constexpr int kTruncatingTrial = 2;

std::map<std::string, Rule>& registered() {
  static std::map<std::string, Rule> rules;
  return rules;
}

bool coin(uint64_t seed, uint64_t at) {
  constexpr uint64_t kOdd = 0x9E3779B97F4A7C15;
  const uint64_t mixed = (seed * kOdd + at) * kOdd;
  return (std::popcount((mixed ^ (mixed >> 29)) * kOdd) & 1) != 0;
}

}  // namespace

Shape Call::integers(const std::string& attribute) const {
  const auto numbers = op.attribute(attribute, SourceOp::Numbers{});
  return {numbers.begin(), numbers.end()};
}

Real Call::stray(Real value, Real allowance, int64_t at) const {
  if (is_reference() || !std::isfinite(allowance)) return value;
  const bool down = trial == kTruncatingTrial ? value > 0 : coin(seed, at);
  return down ? value - allowance : value + allowance;
}

bool register_rules(std::map<std::string, Rule> rules) {
  registered().merge(rules);
  return rules.empty();
}

bool has_rule(const std::string& op_name) { return registered().contains(op_name); }

Values evaluate(const SourceFunction& function, Values arguments, int trial, Workers& workers) {
  std::vector<std::optional<Value>> values(arguments.begin(), arguments.end());
  arguments.clear();
  std::map<size_t, const SourceOp*> last_reader;
  for (const SourceOp& op : function.ops) {
    for (const size_t input : op.inputs) last_reader[input] = &op;
  }
  for (const size_t returned : function.returns) last_reader.erase(returned);

  for (const SourceOp& op : function.ops) {
    const uint64_t seed = (uint64_t{values.size()} << 8) + trial;
    Call call{op, {}, {op.results.begin(), op.results.end()}, workers, trial, seed};
    for (const size_t input : op.inputs) call.inputs.push_back(values.at(input).value());
    const Values results = formats::at_place(fmt::format("{}: checking {}", op.location, op.name),
                                             [&] { return registered().at(op.name)(call); });
    for (const Value& result : results) {
      const bool rounds = !call.is_reference() && is_float(result.dtype());
      values.emplace_back(rounds ? result.rounded_to(result.dtype()) : result);
    }
    for (const size_t input : op.inputs) {
      if (last_reader.contains(input) && last_reader[input] == &op) values[input].reset();
    }
  }
  Values results;
  for (const size_t returned : function.returns) results.push_back(values.at(returned).value());
  return results;
}

}  // namespace kernelc::check::plain
