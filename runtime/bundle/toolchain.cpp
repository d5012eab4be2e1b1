#include "runtime/bundle/toolchain.hpp"

#include "plan/json.hpp"
#include "plan/opset.hpp"
#include "plan/validate.hpp"
#include "runtime/bundle/abi_ops.hpp"
#include "runtime/error.hpp"

namespace kernelc::runtime {
namespace {

const kc_target_traits& traits_of(const Context& context, const std::string& architecture) {
  const kc_target_traits* traits = nullptr;
  call_plugin(table_of(context.plugin_for(architecture)).describe_target, architecture.c_str(), &traits);
  return *traits;
}

bool can_compile_on_demand(const kc_plugin& table) {
  return table.size > offsetof(kc_plugin, compile_on_demand) && table.compile_on_demand != nullptr;
}

CompiledTarget compile_plan(const Context& context, plan::Plan plan, bool on_demand) {
  in_context("the compiler made a faulty plan", KC_ERROR_FAILED, [&] { plan::validate(plan); });
  const plugins::Plugin& plugin = context.plugin_for(plan.architecture);
  plan::fit_to_opset(plan, kc_plugin_opset(&table_of(plugin)));
  CompiledTarget target{plugin.manifest().name, std::move(plan)};
  target.kernel_interface = kernel_interface_of(context, target.plan.architecture);
  target.on_demand = on_demand && can_compile_on_demand(table_of(plugin));
  if (target.on_demand) return target;
  const AbiOps ops(target.plan.ops, /*handed_over=*/false);
  const auto keep = [](void* user, const kc_file* file) {
    static_cast<CompiledTarget*>(user)->files.push_back(
        {file->name, {static_cast<const char*>(file->bytes), file->length}});
  };
  const kc_compile_request request{
      sizeof request, context.host(), target.plan.architecture.c_str(), ops.data(), ops.size(), keep, &target};
  in_context(fmt::format("compiling for {}", target.plan.architecture), KC_ERROR_FAILED,
             [&] { call_plugin(table_of(plugin).compile, &request); });
  return target;
}

}  // namespace

plan::Target describe_target(const Context& context, const std::string& architecture, const char* device) {
  if (architecture.empty() && device != nullptr) {
    const DeviceEntry& entry = context.device_table().named(device);
    in_context(fmt::format("name an architecture whose kernels {} is to run (--arch)", entry.name),
               KC_ERROR_INVALID_CALL, [&] { context.plugin_for(entry.architecture); });
    return describe_target(context, entry.architecture, device);
  }
  const kc_target_traits& traits = traits_of(context, architecture);
  plan::Target target{architecture};
  target.opset = kc_plugin_opset(&table_of(context.plugin_for(architecture)));
  for (const kc_unit* unit : std::span(traits.units, traits.unit_count)) {
    target.units.push_back({unit->name, unit->rate, unit->efficiency, unit->exact_bits});
  }
  if (device != nullptr) {
    const DeviceEntry& entry = context.device_table().named(device);
    target.device = entry.name;
    target.specs = entry.specs;
  } else {
    target.specs = context.device_table().nearest({architecture}).specs;
  }
  return target;
}

std::string kernel_interface_of(const Context& context, const std::string& architecture) {
  const kc_target_traits& traits = traits_of(context, architecture);
  const bool is_named =
      traits.size > offsetof(kc_target_traits, kernel_interface) && traits.kernel_interface != nullptr;
  return is_named ? traits.kernel_interface : "";
}

void require_support(const Context& context, const std::string& architecture, const plan::Op& op) {
  const kc_plugin& table = table_of(context.plugin_for(architecture));
  if (const std::optional<std::string> why = plan::why_types_are_newer(op, kc_plugin_opset(&table)))
    fail(KC_ERROR_UNSUPPORTED, "{}", *why);
  const AbiOps ops({&op, 1}, /*handed_over=*/false);
  call_plugin(table.supports, architecture.c_str(), ops.data()[0]);
}

Program assemble(const Context& context, const kc_frontend_compilation& parts) {
  auto compilation = plan::from_text<plan::Compilation>(parts.json);
  plan::Blobs blobs;
  for (const auto& [name, bytes, length] : std::span(parts.blobs, parts.blob_count)) {
    if (!blobs.contains(name)) blobs[name] = std::make_shared<const std::string>(bytes, length);
  }
  Program program{.label = compilation.source_name,
                  .producer = fmt::format("kernelc {}", kc_version()),
                  .source_name = std::filesystem::path(compilation.source_name).filename(),
                  .source = {parts.source, parts.source_length},
                  .options = std::move(compilation.options)};
  for (plan::Plan& plan : compilation.plans) {
    plan.blobs = blobs;
    program.targets.push_back(compile_plan(context, std::move(plan), parts.on_demand != 0));
  }
  return program;
}

}  // namespace kernelc::runtime
