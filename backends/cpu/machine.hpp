// The processor, and the vector path that runs on it.
#pragma once

#include <functional>
#include <span>
#include <string>
#include <string_view>

#include "backends/cpu/kernels.hpp"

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
  int threads;
  int64_t cache_bytes;  // of one core's second level
};

// Obeys KERNELC_CPU_PATH. 0 threads means one for each processor that this process may use.
Machine detect_machine(int threads);

// False in the child of a fork. There GNU's OpenMP would wait for ever for threads that the fork didn't copy, even
// if it was the host that had started them.
bool can_use_openmp();

// Calls work(thread) on each of that many threads, of which this one is 0.
void on_new_threads(int threads, const std::function<void(int)>& work);

}  // namespace kernelc::cpu
