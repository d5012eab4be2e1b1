#include "ir/interfaces/methods.hpp"

namespace kernelc::ir {
namespace {

numerics::Contract contract_named(std::string_view name) {
  if (name == "exact") return numerics::Contract::kExact;
  return name == "bits" ? numerics::Contract::kBits : numerics::Contract::kStandard;
}

class NamedDevice : public plan::Environment {
 public:
  explicit NamedDevice(const plan::Target& target) : target_(target) {}

  int64_t extent(plan::ValueId /*value*/, int32_t /*axis*/) const override {
    needs_sizes_ = true;
    return 0;
  }
  int64_t origin(plan::ValueId value, int32_t axis) const override { return extent(value, axis); }
  int64_t scalar(plan::ValueId argument) const override { return extent(argument, 0); }
  int64_t iteration(int32_t depth) const override { return extent(0, depth); }
  bool is_bound(plan::ValueId value) const override { return extent(value, 0) != 0; }
  double spec(const std::string& name) const override {
    const auto found = target_.specs.find(name);
    return found == target_.specs.end() ? 0 : found->second;
  }
  bool needs_sizes() const { return needs_sizes_; }

 private:
  const plan::Target& target_;
  mutable bool needs_sizes_ = false;
};

}  // namespace

std::vector<Method> methods_of(const plan::Target& target, std::string_view contract, int bits) {
  std::vector<Method> methods;
  for (const plan::Target::Unit& unit : target.units) {
    if (unit.name == "fp64" && contract == "standard") methods.push_back({"native", unit});
    if (unit.name != "int8" && unit.name != "fp8") continue;
    const auto units = unit.name == "int8" ? numerics::Units::kInt8 : numerics::Units::kFp8;
    methods.push_back(
        {unit.name, unit, numerics::make_scheme(units, unit.exact_bits, contract_named(contract), bits)});
  }
  return methods;
}

std::vector<Method> fused_methods_of(const plan::Target& target, BandwidthBoundOp::Kind kind) {
  std::vector<Method> methods;
  // A plugin that takes kc.gemm need not have thin products, so it has to offer them.
  const std::string_view native = kind == BandwidthBoundOp::Kind::kThinProduct ? "thin.fp64" : "fp64";
  for (const plan::Target::Unit& unit : target.units) {
    if (unit.name == native) methods.push_back({"native", unit});
  }
  if (kind != BandwidthBoundOp::Kind::kThinProduct) methods.push_back({"int64"});
  for (const plan::Target::Unit& unit : target.units) {
    if (unit.name == "sliced.int8" || unit.name == "sliced.fp8")
      methods.push_back({unit.name.substr(unit.name.find('.') + 1), unit});
  }
  return methods;
}

double seconds_on(const plan::Target& target, const plan::Expression& seconds) {
  return plan::evaluate(seconds, NamedDevice(target));
}

std::optional<double> known_seconds(const plan::Expression& seconds, const plan::Target& target) {
  const NamedDevice device(target);
  const double value = plan::evaluate(seconds, device);
  if (target.device.empty() || device.needs_sizes()) return std::nullopt;
  return value;
}

}  // namespace kernelc::ir
