#include "backends/cuda/host/backend.hpp"

#include <dlpack/dlpack.h>
#include <fmt/format.h>

#include <algorithm>

#include "backends/common/checks.hpp"
#include "backends/cuda/host/device.hpp"
#include "backends/cuda/host/jit/compile.hpp"
#include "backends/cuda/host/jit/index.hpp"
#include "backends/cuda/host/jit/nvrtc.hpp"

namespace kernelc::cuda {
namespace {

// The efficiencies are modelled, not measured: docs/internals/cuda.md gives the reasoning.
constexpr double kF64Efficiency = 0.85;
constexpr double kF32Efficiency = 0.7;

double digit_efficiency(MainLoop loop, bool promotes) {
  if (loop == MainLoop::kTcgen05) return 0.6;
  if (loop == MainLoop::kWgmma) return promotes ? 0.5 : 0.72;
  return promotes ? 0.7 : 0.8;
}

// Of the unit's peak, which on these chips only the newer instructions reach.
double mma_sync_efficiency(MainLoop loop) {
  return loop == MainLoop::kTcgen05 ? 0.25 : loop == MainLoop::kWgmma ? 0.6 : 0.9;
}

struct NarrowEfficiencies {
  double f16;
  double per_tensor;
  double per_block;
  double mxfp8;
};

NarrowEfficiencies narrow_efficiencies(const Target& target) {
  if (target.loop == MainLoop::kTcgen05) return {0.65, 0.65, 0.5, 0.55};
  if (target.loop == MainLoop::kWgmma) return {0.7, 0.65, 0.6, 0.35};
  if (target.fp8 == Fp8Path::kAsF16) return {0.8, 0.5, 0.4, 0.4};
  return {0.8, 0.7, 0.6, 0.6};
}

std::vector<kc_unit> units_of(const Target& target) {
  const char* const fp8_rate = target.fp8 == Fp8Path::kAsF16 ? "f16" : "fp8";
  const int fp8_bits = fp8_exact_bits(target);
  const NarrowEfficiencies narrow = narrow_efficiencies(target);
  constexpr size_t kSize = sizeof(kc_unit);
  return {{kSize, "fp64", "fp64", kF64Efficiency, 53},
          {kSize, "int8", "int8", digit_efficiency(int8_loop(target), false), kInt32ExactBits},
          {kSize, "fp8", fp8_rate, digit_efficiency(target.loop, target.fp8 == Fp8Path::kPromoted), fp8_bits},
          {kSize, "f32", "scalar", kF32Efficiency, kF32ExactBits},
          {kSize, "f16", "f16", narrow.f16, kF32ExactBits},
          {kSize, "scaled.tensor", fp8_rate, narrow.per_tensor, fp8_bits},
          {kSize, "scaled.block", fp8_rate, narrow.per_block, fp8_bits},
          {kSize, "scaled.mxfp8", fp8_rate, narrow.mxfp8, fp8_bits},
          {kSize, "thin.fp64", "fp64", kF64Efficiency, 53},
          {kSize, "thin.int64", "scalar", 1, 53},
          target.fast_fp64 ? kc_unit{kSize, "fallback.fp64", "fp64", 1.0 / 64, 53}
                           : kc_unit{kSize, "fallback.int64", "scalar", 0.5, 53},
          {kSize, "sliced.int8", "int8", mma_sync_efficiency(int8_loop(target)), kInt32ExactBits},
          slices_as_fp8(target)
              ? kc_unit{kSize, "sliced.fp8", "fp8", mma_sync_efficiency(target.loop), fp8_bits}
              : kc_unit{kSize, "sliced.fp8", "f16", mma_sync_efficiency(target.loop), kF32ExactBits}};
}

}  // namespace

class Backend::Traits {
 public:
  explicit Traits(const Target& target) : units_(units_of(target)) {
    for (const kc_unit& unit : units_) pointers_.push_back(&unit);
    view_ = {sizeof(kc_target_traits), pointers_.data(), pointers_.size(), kernel_interface()};
  }

  const kc_target_traits& view() const { return view_; }

 private:
  std::vector<kc_unit> units_;
  std::vector<const kc_unit*> pointers_;
  kc_target_traits view_{};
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
  std::vector<Gpu> gpus;
  for (int ordinal = 0, count = count_gpus(driver); ordinal < count; ++ordinal) {
    const Gpu& gpu = gpus.emplace_back(describe_gpu(driver, ordinal));
    plugin::DeviceInfo info{ordinal, gpu.name, {}, kDLCUDA, gpu.memory_bytes};
    for (const Target& target : runnable_on(gpu.architecture)) info.architectures.emplace_back(target.name);
    if (!info.architectures.empty()) served.push_back(std::move(info));
  }
  // A fault, so that `--backend auto` doesn't pass over them in silence.
  constexpr int kOldestMajor = 8;
  if (!gpus.empty() && std::ranges::max(gpus, {}, &Gpu::major).major < kOldestMajor) {
    throw plugin::Failure(KC_PLUGIN_FAILED, fmt::format("{} is {}, and kernelc needs sm_80 or later", gpus[0].name,
                                                        gpus[0].architecture));
  }
  return served;
}

std::unique_ptr<plugin::Device> Backend::open_device(const kc_device_request& request) const {
  const Driver& driver = Driver::open(request.simulator);
  const Gpu gpu = describe_gpu(driver, request.ordinal);
  place_of(gpu.architecture);
  return std::make_unique<Device>(driver, gpu, runnable_on(gpu.architecture));
}

std::vector<plugin::Dependency> Backend::list_dependencies() const {
  return {Driver::describe(), describe_nvrtc()};
}

}  // namespace kernelc::cuda
