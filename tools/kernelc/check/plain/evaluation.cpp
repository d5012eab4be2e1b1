#include "tools/kernelc/check/plain/evaluation.hpp"

#include <algorithm>
#include <bit>
#include <numeric>

#include "tools/kernelc/formats/fault.hpp"

namespace kernelc::check::plain {
namespace {

// Tensor cores truncate their sums, so errors of one sign must be tried too.
constexpr int kTruncatingTrial = 2;

std::map<std::string, Rule>& registered() {
  static std::map<std::string, Rule> rules;
  return rules;
}

std::map<std::string, Rule>& registered_for_complex() {
  static std::map<std::string, Rule> rules;
  return rules;
}

const Rule& rule_for(const Call& call) {
  const bool is_complex =
      std::ranges::any_of(call.inputs, &Value::is_complex) || std::ranges::any_of(call.types, &Type::is_complex);
  return (is_complex && registered_for_complex().contains(call.op.name) ? registered_for_complex() : registered())
      .at(call.op.name);
}

bool coin(uint64_t seed, uint64_t at) {
  constexpr uint64_t kOdd = 0x9E3779B97F4A7C15;
  const uint64_t mixed = (seed * kOdd + at) * kOdd;
  return (std::popcount((mixed ^ (mixed >> 29)) * kOdd) & 1) != 0;
}

// An op with a wider result works in that type, unless it has asked for FP8.
void widen_inputs(Call& call) {
  const std::string recipe = call.op.scaling();
  const bool takes_recipe = call.op.name.ends_with("gemm") || call.op.name == "kc.attention";
  const bool asks_for_fp8 = takes_recipe && ((recipe != "none" && recipe != "auto") ||
                                             std::ranges::any_of(call.inputs, &Value::dequantized));
  if (!call.op.name.starts_with("kc.") || call.types.empty() || asks_for_fp8) return;
  const Dtype result = call.types[0].dtype;
  if (result != Dtype::kF64 && result != Dtype::kF32) return;
  for (Value& input : call.inputs) {
    if (is_float(input.dtype()) && info_of(input.dtype()).bytes < info_of(result).bytes)
      input = input.widened_to(result);
  }
}

class Evaluation {
 public:
  Evaluation(const SourceFunction& function, const Values& arguments, int trial, Workers& workers)
      : function_(function), values_(arguments.begin(), arguments.end()), trial_(trial), workers_(workers) {
    size_t outer_end = 0;
    for (size_t index = 0; index < function.ops.size(); ++index) {
      first_result_.push_back(values_.size());
      values_.resize(values_.size() + function.ops[index].results.size());
      if (index >= outer_end) outer_end = end_of(index);
      for (const size_t input : function.ops[index].inputs) needed_until_[input] = outer_end;
    }
    for (const size_t returned : function.returns) needed_until_.erase(returned);
  }

  Values results() {
    for (size_t index = 0; index < function_.ops.size(); index = end_of(index)) {
      run(index);
      for (const auto& [value, end] : needed_until_) {
        if (end == end_of(index)) values_[value].reset();
      }
    }
    return pick(function_.returns);
  }

 private:
  SourceOp::Numbers regions_of(size_t index) const {
    return function_.ops.at(index).attribute("regions", SourceOp::Numbers{});
  }

  size_t end_of(size_t index) const {
    const SourceOp::Numbers lengths = regions_of(index);
    return index + 1 + static_cast<size_t>(std::accumulate(lengths.begin(), lengths.end(), 0.0L));
  }

  Values pick(const std::vector<size_t>& numbers) const {
    Values picked;
    for (const size_t number : numbers) picked.push_back(values_.at(number).value());
    return picked;
  }

  void define(size_t index, const Values& results) {
    for (size_t i = 0; i < results.size(); ++i) values_.at(first_result_.at(index) + i) = results[i];
  }

  Values run_region(size_t begin, size_t end, const Values& arguments) {
    define(begin, arguments);
    for (size_t index = begin + 1; index + 1 < end; index = end_of(index)) run(index);
    return pick(function_.ops.at(end - 1).inputs);
  }

  void run(size_t index) {
    const SourceOp& op = function_.ops[index];
    const uint64_t seed = (++calls_ << 8) + trial_;
    Call call{op, pick(op.inputs), {op.results.begin(), op.results.end()}, workers_, trial_, seed};
    widen_inputs(call);
    size_t begin = index + 1;
    for (const Real length : regions_of(index)) {
      const size_t end = begin + static_cast<size_t>(length);
      call.regions.emplace_back([=, this](const Values& arguments) { return run_region(begin, end, arguments); });
      begin = end;
    }
    Values results = formats::at_place(fmt::format("{}: checking {}", op.location, op.name),
                                       [&] { return rule_for(call)(call); });
    for (Value& result : results) {
      if (!call.is_reference() && is_float(result.dtype())) result = result.rounded_to(result.dtype());
    }
    define(index, results);
  }

  const SourceFunction& function_;
  std::vector<std::optional<Value>> values_;
  std::vector<size_t> first_result_;
  std::map<size_t, size_t> needed_until_;  // the end of the last op of the top level that reads the value
  int trial_;
  Workers& workers_;
  uint64_t calls_ = 0;
};

}  // namespace

Value Call::result(const Shape& shape, size_t index) const {
  const Type& type = types.at(index);
  return type.is_complex ? Value::joined({type.dtype, shape}, {type.dtype, shape}) : Value(type.dtype, shape);
}

Shape Call::integers(const std::string& attribute) const {
  const auto numbers = op.attribute(attribute, SourceOp::Numbers{});
  return {numbers.begin(), numbers.end()};
}

std::string Call::recipe() const {
  return is_reference() || inputs[0].dtype() == Dtype::kF64 ? "none" : op.scaling();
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

bool register_complex_rules(std::map<std::string, Rule> rules) {
  registered_for_complex().merge(rules);
  return rules.empty();
}

Value on_reals(const Call& call, Values inputs, int draw) {
  constexpr int kDrawShift = 56;
  Call real = call;
  real.inputs = std::move(inputs);
  real.types.at(0).is_complex = false;
  real.seed += static_cast<uint64_t>(draw) << kDrawShift;
  return registered().at(call.op.name)(real).at(0);
}

bool has_rule(const std::string& op_name) {
  return registered().contains(op_name) || op_name == "begin" || op_name == "end";
}

Values evaluate(const SourceFunction& function, const Values& arguments, int trial, Workers& workers) {
  return Evaluation(function, arguments, trial, workers).results();
}

}  // namespace kernelc::check::plain
