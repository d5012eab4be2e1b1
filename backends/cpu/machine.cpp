// Finds out what the processor can do.
#include "backends/cpu/machine.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <omp.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <cstdlib>
#include <fstream>
#include <kernelc/plugin.hpp>
#include <sstream>
#include <thread>

namespace kernelc::cpu {

// Defined by simd/kernels.cpp.
namespace portable {
extern const Kernels kKernels;
}
namespace avx2 {
extern const Kernels kKernels;
}
namespace avx512 {
extern const Kernels kKernels;
}

std::span<const Path> paths() {
  static const Path all[] = {
#ifdef __x86_64__
      {"avx512", "AVX-512 F, DQ, BW, VL and VNNI", &avx512::kKernels,
       __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
           __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vl") &&
           __builtin_cpu_supports("avx512vnni")},
      {"avx2", "AVX2, FMA and F16C", &avx2::kKernels,
       __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") && __builtin_cpu_supports("f16c")},
#endif
      {"portable", "", &portable::kKernels, true},
  };
  return all;
}

const Path& choose_path(std::span<const Path> candidates, std::string_view name) {
  std::vector<std::string_view> known;
  for (const Path& path : candidates) {
    if (path.supported && (name.empty() || name == path.name)) return path;
    if (name == path.name) {
      throw plugin::Failure(
          KC_PLUGIN_UNAVAILABLE,
          fmt::format("KERNELC_CPU_PATH is '{}', which needs {}; this processor lacks that", name, path.needs));
    }
    known.push_back(path.name);
  }
  throw plugin::Failure(KC_PLUGIN_UNAVAILABLE, fmt::format("KERNELC_CPU_PATH is '{}', which is not one of: {}",
                                                           name, fmt::join(known, ", ")));
}

std::string processor_name() {
  std::ifstream info("/proc/cpuinfo");
  for (std::string line; std::getline(info, line);) {
    const size_t colon = line.find(": ");
    if (line.starts_with("model name") && colon != std::string::npos) return line.substr(colon + 2);
  }
  // Arm's kernels give no name.
  utsname system{};
  uname(&system);
  return system.machine;
}

Machine detect_machine(int threads) {
  constexpr int64_t kUsualCacheBytes = int64_t{512} << 10;
  const char* forced = std::getenv("KERNELC_CPU_PATH");
  const int64_t cache_bytes = sysconf(_SC_LEVEL2_CACHE_SIZE);
  return {choose_path(paths(), forced != nullptr ? forced : ""), threads > 0 ? threads : omp_get_max_threads(),
          cache_bytes > 0 ? cache_bytes : kUsualCacheBytes};
}

bool can_use_openmp() {
  // The fork may have come before the first call, or even before the plugin was loaded.
  static const pid_t unforked = [] {
    constexpr int kFieldsBeforeFlags = 6;
    constexpr unsigned kForkedWithoutExec = 0x40;
    std::string line;
    std::getline(std::ifstream("/proc/self/stat"), line, '\0');
    std::istringstream fields(line.substr(line.rfind(')') + 1));
    for (int skipped = 0; skipped < kFieldsBeforeFlags; ++skipped) fields >> line;
    unsigned flags = 0;
    fields >> flags;
    return (flags & kForkedWithoutExec) != 0 ? 0 : getpid();
  }();
  return getpid() == unforked;
}

void on_new_threads(int threads, const std::function<void(int)>& work) {
  std::vector<std::jthread> others;
  for (int thread = 1; thread < threads; ++thread) others.emplace_back(work, thread);
  work(0);
}

}  // namespace kernelc::cpu
