#include "ir/cost/methods.hpp"

#include <algorithm>

namespace kernelc::ir {
namespace {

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

const plan::Target::Unit* unit_named(const plan::Target& target, std::string_view name) {
  const auto found = std::ranges::find(target.units, name, &plan::Target::Unit::name);
  return found == target.units.end() ? nullptr : &*found;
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
