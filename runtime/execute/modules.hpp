// A plan's ops, loaded: on the device's plugin or, where they are handed over, on the CPU plugin. Every op is named
// by its place in the plan.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "runtime/bundle/program.hpp"
#include "runtime/execute/device.hpp"

namespace kernelc::runtime {

class Modules {
 public:
  Modules(std::shared_ptr<const Device> device, const CompiledTarget& target);

  // These have the contracts of kc_plugin's functions, and throw what those report.
  size_t opaque_size(size_t op, size_t output, const kc_operand& operand) const;
  size_t scratch_size(kc_launch launch) const;
  void list_variants(kc_launch launch, kc_variant_visitor visit, void* user) const;
  // An op that is handed over waits for the stream, and is complete on return. `opaque_bytes` is as for HostCopies.
  void launch(kc_launch launch, std::span<const size_t> opaque_bytes, kc_launch_record& record) const;

  // These do nothing unless kernels are compiled on demand.
  bool compiles_on_demand() const { return on_demand_; }
  void compile_for(std::vector<kc_launch> launches) const;
  void compile_all() const;

 private:
  struct Module {
    std::shared_ptr<const Device> device;
    std::shared_ptr<kc_plugin_module> handle;

    const kc_plugin& table() const { return device->table(); }
  };
  struct Place {
    bool handed_over;
    size_t index;  // among its module's ops
  };

  static Module load(std::shared_ptr<const Device> device, const CompiledTarget& target, bool handed_over);
  // Renumbers the op for the module that has it.
  const Module& route(size_t& op) const;
  bool needs_copies(const Module& module) const;

  Module own_;
  Module cpu_;  // empty if nothing is handed over
  std::vector<Place> places_;
  bool on_demand_;
};

}  // namespace kernelc::runtime
