#include "tools/ptxsim/device/machine.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <vector>

#include "tools/ptxsim/device/settings.hpp"

namespace kernelc::ptxsim {
namespace {

// Few, so that a persistent block takes several tiles of a small problem.
constexpr uint32_t kFewMultiprocessors = 4;
constexpr uint32_t kMostMultiprocessors = 1024;

struct RealGpu {
  std::string_view key;
  std::string_view name;
  int sm;
  uint32_t multiprocessors;
};

constexpr RealGpu kRealGpus[] = {
    {"a100", "NVIDIA A100-SXM4-80GB", 80, 108}, {"l40s", "NVIDIA L40S", 89, 142},
    {"h100", "NVIDIA H100 80GB HBM3", 90, 132}, {"h200", "NVIDIA H200", 90, 132},
    {"b200", "NVIDIA B200", 100, 148},
};

Machine machine_with(std::string_view key) {
  if (key.empty()) return {kArchitectures, kFewMultiprocessors};
  std::vector<std::string_view> keys;
  for (const RealGpu& gpu : kRealGpus) {
    if (gpu.key == key)
      return {{std::ranges::find(kArchitectures, gpu.sm, &Architecture::sm), 1}, gpu.multiprocessors, gpu.name};
    keys.push_back(gpu.key);
  }
  throw Fault(CUDA_ERROR_INVALID_VALUE,
              fmt::format("PTXSIM_GPU must be one of {}, not '{}'", fmt::join(keys, ", "), key));
}

Machine configured_machine() {
  Machine chosen = machine_with(setting("PTXSIM_GPU"));
  const uint64_t count = number_setting("PTXSIM_MULTIPROCESSORS", chosen.multiprocessors);
  require_argument(count >= 1 && count <= kMostMultiprocessors, "PTXSIM_MULTIPROCESSORS must be from 1 to 1024");
  chosen.multiprocessors = count;
  return chosen;
}

}  // namespace

std::string Machine::name_of(const Architecture& device) const {
  return real_gpu.empty() ? fmt::format("ptxsim sm_{}", device.sm) : fmt::format("ptxsim as {}", real_gpu);
}

const Machine& machine() {
  static const Machine only = configured_machine();
  return only;
}

}  // namespace kernelc::ptxsim
