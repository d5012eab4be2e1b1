#include "runtime/execute/modules.hpp"

#include "plan/opset.hpp"
#include "runtime/bundle/abi_ops.hpp"
#include "runtime/error.hpp"
#include "runtime/execute/host_copies.hpp"

namespace kernelc::runtime {

Modules::Modules(std::shared_ptr<const Device> device, const CompiledTarget& target)
    : on_demand_(target.on_demand) {
  const std::string& plugin = device->info().plugin->manifest().name;
  if (target.plugin != plugin) {
    fail(KC_ERROR_UNSUPPORTED, "its {} code is plugin {}'s, but the device is plugin {}'s",
         target.plan.architecture, target.plugin, plugin);
  }
  size_t own_count = 0;
  size_t cpu_count = 0;
  for (const plan::Op& op : target.plan.ops)
    places_.push_back({op.handover.has_value(), op.handover ? cpu_count++ : own_count++});
  if (cpu_count > 0) cpu_ = load(device->open_cpu(), target, /*handed_over=*/true);
  own_ = load(std::move(device), target, /*handed_over=*/false);
}

Modules::Module Modules::load(std::shared_ptr<const Device> device, const CompiledTarget& target,
                              bool handed_over) {
  // A bundle may have been compiled for a later version of the plugin.
  for (const plan::Op& op : target.plan.ops) {
    if (op.handover.has_value() != handed_over) continue;
    if (const std::optional<std::string> why = plan::why_op_is_newer(op, kc_plugin_opset(&device->table()))) {
      fail(KC_ERROR_UNSUPPORTED, "plugin {} doesn't take {}: {}; compile the bundle's source.ir again",
           device->info().plugin->manifest().name, op.name, *why);
    }
  }
  const AbiOps ops(target.plan.ops, handed_over);
  AbiList<kc_file> files;
  if (!handed_over) {
    for (const CompiledTarget::File& file : target.files)
      files.add({sizeof(kc_file), file.name.c_str(), file.bytes.data(), file.bytes.size()});
  }
  const char* architecture = handed_over ? plan::kCpu : target.plan.architecture.c_str();
  const kc_host* host = target.on_demand && !handed_over ? device->context().host() : nullptr;
  const kc_load_request request{sizeof request, architecture, ops.data(), ops.size(),
                                files.data(),   files.size(), host};
  kc_plugin_module* handle = nullptr;
  call_plugin(device->table().load, device->handle(), &request, &handle);
  const auto unload = device->table().unload;
  return {std::move(device), {handle, unload}};
}

const Modules::Module& Modules::route(size_t& op) const {
  const Place place = places_[op];
  op = place.index;
  return place.handed_over ? cpu_ : own_;
}

bool Modules::needs_copies(const Module& module) const {
  return &module == &cpu_ && own_.device->location().device_type != kDLCPU;
}

size_t Modules::opaque_size(size_t op, size_t output, const kc_operand& operand) const {
  const Module& module = route(op);
  size_t bytes = 0;
  call_plugin(module.table().opaque_size, module.handle.get(), op, output, &operand, &bytes);
  return bytes;
}

size_t Modules::scratch_size(kc_launch launch) const {
  const Module& module = route(launch.op);
  size_t bytes = 0;
  call_plugin(module.table().scratch_size, module.handle.get(), &launch, &bytes);
  return needs_copies(module) ? 0 : bytes;
}

void Modules::list_variants(kc_launch launch, kc_variant_visitor visit, void* user) const {
  const Module& module = route(launch.op);
  const kc_plugin& table = module.table();
  if (table.size > offsetof(kc_plugin, list_variants) && table.list_variants != nullptr)
    call_plugin(table.list_variants, module.handle.get(), &launch, visit, user);
}

void Modules::launch(kc_launch launch, std::span<const size_t> opaque_bytes, kc_launch_record& record) const {
  const Module& module = route(launch.op);
  if (&module == &cpu_) own_.device->synchronize(launch.stream);
  if (!needs_copies(module)) return call_plugin(module.table().launch, module.handle.get(), &launch, &record);
  size_t scratch_bytes = 0;
  call_plugin(module.table().scratch_size, module.handle.get(), &launch, &scratch_bytes);
  const HostCopies copies(*own_.device, *cpu_.device, launch, opaque_bytes, scratch_bytes);
  call_plugin(module.table().launch, module.handle.get(), &copies.launch(), &record);
  copies.write_back();
}

void Modules::compile_for(std::vector<kc_launch> launches) const {
  std::vector<const kc_launch*> own;
  for (kc_launch& launch : launches) {
    if (&route(launch.op) == &own_) own.push_back(&launch);
  }
  if (on_demand_ && !own.empty())
    call_plugin(own_.table().compile_on_demand, own_.handle.get(), own.data(), own.size());
}

void Modules::compile_all() const {
  if (on_demand_) call_plugin(own_.table().compile_on_demand, own_.handle.get(), nullptr, 0);
}

}  // namespace kernelc::runtime
