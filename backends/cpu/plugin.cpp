// The plugin `cpu`: one device, the host itself. Its kernels are built in, so compiling only checks the ops.
#include <dlpack/dlpack.h>
#include <fmt/format.h>

#include <cstdlib>
#include <cstring>

#include "backends/common/checks.hpp"
#include "backends/cpu/core/memory.hpp"
#include "backends/cpu/core/module.hpp"

namespace kernelc::cpu {
namespace {

constexpr std::string_view kArchitecture = "cpu";

void require_architecture(std::string_view architecture) {
  if (architecture == kArchitecture) return;
  throw plugin::Failure(KC_PLUGIN_UNSUPPORTED, fmt::format("the cpu plugin can't take '{}'", architecture));
}

// Every launch is complete on return, so streams mean nothing here.
class Device : public plugin::Device {
 public:
  explicit Device(const Machine& machine) : machine_(machine) {}

  uint64_t available_memory() override { return cpu::available_memory(); }
  void* allocate(size_t bytes) override { return cpu::allocate(bytes); }
  void release(void* memory) noexcept override { std::free(memory); }
  void copy(void* to, const void* from, size_t bytes, kc_copy_direction, void*) override {
    std::memcpy(to, from, bytes);
  }
  void zero(void* memory, size_t bytes, void*) override { std::memset(memory, 0, bytes); }
  void synchronize(void*) override {}

  std::unique_ptr<plugin::Module> load(const kc_load_request& request) override {
    require_architecture(request.architecture);
    return std::make_unique<Module>(with_present_host(machine_), plugin::ops_of(request.ops, request.op_count));
  }

 private:
  Machine machine_;
};

class Backend : public plugin::Backend {
 public:
  static constexpr uint32_t kOpset = 1;

  const kc_target_traits& describe_target(std::string_view architecture) const override {
    static constexpr kc_unit kFp64{sizeof(kc_unit), "fp64", "fp64", 0.85, 53};
    static constexpr kc_unit kInt8{sizeof(kc_unit), "int8", "int8", 0.8, 30};
    // Its digits are small integers here. 24 bits gives the moduli that Blackwell and the f16 units use.
    static constexpr kc_unit kFp8{sizeof(kc_unit), "fp8", "int8", 0.8, 24};
    // Narrower operands are widened to f32, so no scaling recipe is any faster, and none is offered to "auto".
    static constexpr kc_unit kF32{sizeof(kc_unit), "f32", "scalar", 0.85, 24};
    static constexpr kc_unit kF16{sizeof(kc_unit), "f16", "scalar", 0.85, 24};
    static constexpr kc_unit kThin{sizeof(kc_unit), "thin.fp64", "fp64", 0.85, 53};
    static constexpr kc_unit kThinInt64{sizeof(kc_unit), "thin.int64", "scalar", 1, 53};
    static constexpr kc_unit kFallback{sizeof(kc_unit), "fallback.fp64", "fp64", 1.0 / 12, 53};
    // One 64-bit multiplication takes all eight slices of both operands.
    static constexpr kc_unit kInt8Slices{sizeof(kc_unit), "sliced.int8", "int8", 0.05, 30};
    static constexpr kc_unit kFp8Slices{sizeof(kc_unit), "sliced.fp8", "int8", 0.05, 30};
    static constexpr const kc_unit* kUnits[] = {&kFp64, &kInt8,      &kFp8,      &kF32,        &kF16,
                                                &kThin, &kThinInt64, &kFallback, &kInt8Slices, &kFp8Slices};
    static constexpr kc_target_traits kTraits{sizeof(kc_target_traits), kUnits, std::size(kUnits)};
    require_architecture(architecture);
    return kTraits;
  }

  void require_support(std::string_view architecture, const plugin::Op& op) const override {
    require_architecture(architecture);
    backends::require_source_op(op);
  }

  std::vector<plugin::File> compile(const plugin::Host&, std::string_view architecture,
                                    std::span<const plugin::Op> ops) const override {
    require_architecture(architecture);
    Machine machine = detect_machine(1);
    machine.compiles_exprs = false;
    const Module checked(machine, ops);
    return {};
  }

  std::vector<plugin::DeviceInfo> list_devices(const kc_device_request& request) const override {
    const std::string name = fmt::format("{} ({})", processor_name(), detect_machine(request.threads).path.name);
    return {{0, name, {std::string(kArchitecture)}, kDLCPU, physical_memory()}};
  }

  std::unique_ptr<plugin::Device> open_device(const kc_device_request& request) const override {
    if (request.ordinal != 0) throw plugin::Failure(KC_PLUGIN_UNAVAILABLE, "the only cpu device is number 0");
    return std::make_unique<Device>(detect_machine(request.threads, request.host));
  }
};

}  // namespace
}  // namespace kernelc::cpu

const kc_plugin* kc_plugin_entry() { return kernelc::plugin::table_for<kernelc::cpu::Backend>(); }
