// The processor, and the vector path that runs on it.
#pragma once

#include <kernelc/plugin.h>

#include <span>
#include <string>
#include <string_view>

#include "backends/cpu/core/kernels.hpp"

namespace kernelc::cpu {

struct Path {
  std::string_view name;
  std::string_view needs;  // for messages
  const Kernels* kernels;
  bool supported;
};

// Those of this build, fastest first.
std::span<const Path> paths();

// The fastest that is supported if `name` is empty. Throws plugin::Failure if it is unknown or can't run here.
const Path& choose_path(std::span<const Path> candidates, std::string_view name);

std::string processor_name();

struct Machine {
  Path path;
  int threads;                // that blocks are sized for
  int64_t cache_bytes;        // of one core's second level
  bool follows_host = false;  // no count was asked for, so each launch takes the host's
  int ceiling = 0;            // of that count
  bool host_uses_openmp = false;
  const kc_host* host = nullptr;
  bool compiles_exprs = false;  // whether fused expressions become machine code when they are loaded

  int most_threads() const { return follows_host ? ceiling : threads; }
};

// Obeys KERNELC_CPU_PATH and KERNELC_CPU_JIT. 0 threads means the host's count at each launch.
Machine detect_machine(int threads, const kc_host* host = nullptr);

// The host may have loaded PyTorch, or raised its count of threads, since the machine was detected.
Machine with_present_host(Machine machine);

}  // namespace kernelc::cpu
