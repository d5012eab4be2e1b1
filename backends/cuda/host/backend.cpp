#include "backends/cuda/host/backend.hpp"

#include <dlpack/dlpack.h>
#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "backends/common/source_ops.hpp"
#include "backends/cuda/host/compile.hpp"
#include "backends/cuda/host/device.hpp"

namespace kernelc::cuda {
namespace {

// The efficiencies are modelled, not measured: docs/cuda.md gives the reasoning.
constexpr double kF64Efficiency = 0.85;

double digit_efficiency(MainLoop loop, bool promotes) {
  if (loop == MainLoop::kTcgen05) return 0.55;
  if (loop == MainLoop::kWgmma) return promotes ? 0.5 : 0.7;
  return promotes ? 0.7 : 0.8;
}

}  // namespace

class Backend::Traits {
 public:
  explicit Traits(const Target& target)
      : units_{{{sizeof(kc_unit), "fp64", "fp64", kF64Efficiency, 53},
                {sizeof(kc_unit), "int8", "int8", digit_efficiency(int8_loop(target), false), kInt32ExactBits},
                {sizeof(kc_unit), "fp8", target.fp8 == Fp8Path::kAsF16 ? "f16" : "fp8",
                 digit_efficiency(target.loop, target.fp8 == Fp8Path::kPromoted), fp8_exact_bits(target)}}} {}

  const kc_target_traits& view() const { return view_; }

 private:
  std::array<kc_unit, 3> units_;
  std::array<const kc_unit*, 3> pointers_{units_.data(), &units_[1], &units_[2]};
  kc_target_traits view_{sizeof(kc_target_traits), pointers_.data(), pointers_.size()};
};

Backend::Backend(std::span<const Target> targets) : targets_(targets) {
  for (const Target& target : targets) traits_.push_back(std::make_unique<Traits>(target));
}

Backend::~Backend() = default;

size_t Backend::place_of(std::string_view architecture) const {
  const auto found = std::ranges::find(targets_, architecture, &Target::name);
  if (found == targets_.end()) {
    throw plugin::Failure(KC_PLUGIN_UNSUPPORTED, fmt::format("this plugin does not serve {}", architecture));
  }
  return found - targets_.begin();
}

std::vector<Target> Backend::runnable_on(std::string_view architecture) const {
  const auto own = std::ranges::find(targets_, architecture, &Target::name);
  if (own == targets_.end()) return {};
  if (own->also_runs.empty()) return {*own};
  return {*own, targets_[place_of(own->also_runs)]};
}

const kc_target_traits& Backend::describe_target(std::string_view architecture) const {
  return traits_[place_of(architecture)]->view();
}

void Backend::require_support(std::string_view architecture, const plugin::Op& op) const {
  place_of(architecture);
  backends::require_source_op(op);
}

std::vector<plugin::File> Backend::compile(const plugin::Host& host, std::string_view architecture,
                                           std::span<const plugin::Op> ops) const {
  return compile_ops(host, targets_[place_of(architecture)], ops);
}

std::vector<plugin::DeviceInfo> Backend::list_devices(const kc_device_request& request) const {
  const Driver& driver = Driver::open(request.simulator);
  std::vector<plugin::DeviceInfo> served;
  for (int ordinal = 0, count = count_gpus(driver); ordinal < count; ++ordinal) {
    const Gpu gpu = describe_gpu(driver, ordinal);
    plugin::DeviceInfo info{ordinal, gpu.name, {}, kDLCUDA, gpu.memory_bytes};
    for (const Target& target : runnable_on(gpu.architecture)) info.architectures.emplace_back(target.name);
    if (!info.architectures.empty()) served.push_back(std::move(info));
  }
  return served;
}

std::unique_ptr<plugin::Device> Backend::open_device(const kc_device_request& request) const {
  const Driver& driver = Driver::open(request.simulator);
  const Gpu gpu = describe_gpu(driver, request.ordinal);
  place_of(gpu.architecture);
  return std::make_unique<Device>(driver, gpu, runnable_on(gpu.architecture));
}

}  // namespace kernelc::cuda
