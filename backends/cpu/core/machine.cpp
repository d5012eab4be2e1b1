// Finds out what the processor can do.
#include "backends/cpu/core/machine.hpp"

#include <dlfcn.h>
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <omp.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <fstream>
#include <kernelc/plugin.hpp>
#include <sstream>

namespace kernelc::cpu {

// Defined by mainloop/simd/kernels.cpp.
namespace portable {
extern const Kernels kKernels;
}
namespace avx2 {
extern const Kernels kKernels;
}
namespace avx512 {
extern const Kernels kKernels;
}

namespace {

bool wants_jit() {
  const char* setting = std::getenv("KERNELC_CPU_JIT");
  const std::string_view value = setting != nullptr ? setting : "";
  if (value.empty() || value == "0" || value == "1") return value != "0";
  throw plugin::Failure(KC_PLUGIN_UNAVAILABLE, fmt::format("KERNELC_CPU_JIT is '{}', which is not 0 or 1", value));
}

}  // namespace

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
  // On Arm, /proc/cpuinfo has no model name.
  utsname system{};
  uname(&system);
  return system.machine;
}

Machine detect_machine(int threads, const kc_host* host) {
  constexpr int64_t kUsualCacheBytes = int64_t{512} << 10;
  const char* forced = std::getenv("KERNELC_CPU_PATH");
  const int64_t cache_bytes = sysconf(_SC_LEVEL2_CACHE_SIZE);
  // Not OpenMP's present count, which may be a passing limit.
  int usual = 0;
  if (const char* configured = std::getenv("OMP_NUM_THREADS")) std::istringstream(configured) >> usual;
  if (usual <= 0) usual = omp_get_num_procs();
  const Path& path = choose_path(paths(), forced != nullptr ? forced : "");
  return with_present_host({.path = path,
                            .threads = threads > 0 ? threads : usual,
                            .cache_bytes = cache_bytes > 0 ? cache_bytes : kUsualCacheBytes,
                            .follows_host = threads <= 0,
                            .host = host,
                            .compiles_exprs = wants_jit() && path.name != "portable"});
}

Machine with_present_host(Machine machine) {
  machine.ceiling = std::max({machine.threads, omp_get_num_procs(), omp_get_max_threads()});
  // The program's scope has what it links and what was opened globally, but not this plugin's own OpenMP.
  void* program = dlopen(nullptr, RTLD_LAZY);
  machine.host_uses_openmp = program != nullptr && dlsym(program, "omp_get_max_threads") != nullptr;
  return machine;
}

}  // namespace kernelc::cpu
