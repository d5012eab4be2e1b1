#include "runtime/bundle/outdated.hpp"

#include <algorithm>

#include "runtime/bundle/toolchain.hpp"
#include "runtime/error.hpp"

namespace kernelc::runtime {
namespace {

bool has_own_plugin(const Context& context, const CompiledTarget& target) {
  const plugins::Plugin* plugin = context.registry().for_architecture(target.plan.architecture);
  return plugin != nullptr && plugin->manifest().name == target.plugin;
}

}  // namespace

std::optional<std::string> why_outdated(const Context& context, const Program& program,
                                        const CompiledTarget& target) {
  if (program.format != kBundleFormat)
    return fmt::format("it has the older bundle format {}, from {}", program.format, program.producer);
  if (has_own_plugin(context, target) &&
      target.kernel_interface != kernel_interface_of(context, target.plan.architecture))
    return fmt::format("its kernels, from {}, have another interface than plugin {} calls", program.producer,
                       target.plugin);
  return std::nullopt;
}

std::string upgrade_advice(const Program& program) {
  return fmt::format("`kernelc upgrade {}` compiles it again and rewrites it", program.label);
}

plan::Compilation outdated_part(const Context& context, const Program& program, const Device* device) {
  plan::Compilation part{program.source_name, program.source, program.options};
  std::span<const CompiledTarget> targets = program.targets;
  if (device != nullptr) targets = {&program.target_for(device->info().architectures), 1};
  for (const CompiledTarget& target : targets) {
    const std::string& architecture = target.plan.architecture;
    const std::optional<std::string> why = why_outdated(context, program, target);
    if (!why && device == nullptr && !has_own_plugin(context, target)) {
      context.log().write(KC_LOG_WARNING,
                          fmt::format("{}: its {} target is kept unchecked, as plugin {} is not installed",
                                      program.label, architecture, target.plugin));
    }
    if (!why) continue;
    if (context.registry().for_architecture(architecture) == nullptr) {
      fail(KC_ERROR_UNAVAILABLE,
           "{}: its {} target can't be compiled again, as plugin {} is not installed; add its folder to "
           "KERNELC_PLUGIN_PATH, or compile the bundle's source.ir for the other targets",
           program.label, architecture, target.plugin);
    }
    if (device != nullptr) {
      context.log().write(KC_LOG_WARNING, fmt::format("{}: {}, so its source is compiled for {} each time; {}",
                                                      program.label, *why, architecture, upgrade_advice(program)));
    }
    part.plans.push_back(target.plan);
  }
  return part;
}

Program with_current_targets(Program fresh, const Program& original) {
  std::vector<CompiledTarget> compiled = std::exchange(fresh.targets, {});
  for (const CompiledTarget& target : original.targets) {
    const auto again = std::ranges::find(compiled, target.plan.architecture,
                                         [](const CompiledTarget& each) { return each.plan.architecture; });
    if (again != compiled.end()) {
      fresh.targets.push_back(std::move(*again));
      compiled.erase(again);
    } else if (original.format == kBundleFormat) {
      fresh.targets.push_back(target);
    }
  }
  fresh.label = original.label;
  return fresh;
}

}  // namespace kernelc::runtime
