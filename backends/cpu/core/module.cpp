// Gives each op its operation and its name in reports.
#include "backends/cpu/core/module.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "plan/ops/op_list.gen.hpp"

namespace kernelc::cpu {

#define KC_DECLARE_FACTORY(identifier, name) MakeOperation make_##identifier;
KC_PLAN_OPS(KC_DECLARE_FACTORY)
#undef KC_DECLARE_FACTORY

namespace {

struct Factory {
  std::string_view op;
  MakeOperation* make;
};

constexpr Factory kFactories[] = {
#define KC_FACTORY(identifier, name) {name, make_##identifier},
    KC_PLAN_OPS(KC_FACTORY)
#undef KC_FACTORY
};

}  // namespace

Module::Module(const Machine& machine, std::span<const plugin::Op> ops) {
  const DefaultArithmetic arithmetic;
  for (const plugin::Op& op : ops) {
    const auto* factory = std::ranges::find(kFactories, op.name(), &Factory::op);
    backends::require(factory != std::end(kFactories), op.name(), "this plugin has no such op");
    const Operation& operation = *operations_.emplace_back(factory->make(machine, op));
    kernel_names_.push_back(fmt::format("{}{}_{}", op.name(), operation.kernel_suffix(), machine.path.name));
    std::ranges::replace(kernel_names_.back(), '.', '_');
  }
}

size_t Module::opaque_size(size_t op, size_t output, const kc_operand& operand) const {
  return operations_.at(op)->opaque_size(output, operand);
}

size_t Module::scratch_size(const kc_launch& launch) const {
  const DefaultArithmetic arithmetic;
  return operations_.at(launch.op)->checked_scratch_size(launch);
}

void Module::launch(const kc_launch& launch, kc_launch_record& record) const {
  const DefaultArithmetic arithmetic;
  operations_.at(launch.op)->checked_run(launch);
  if (launch.progress != nullptr) launch.progress(launch.progress_user, 1);
  record.kernel = kernel_names_[launch.op].c_str();
  record.launches = 1;
}

}  // namespace kernelc::cpu
