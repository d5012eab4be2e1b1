// How many threads a launch may use, and whose they are.
#pragma once

#include "backends/cpu/core/machine.hpp"
#include "backends/cpu/core/thread_pool.hpp"

namespace kernelc::cpu {

// For a launch from this thread, now.
int allowed_threads(const Machine& machine);

// Calls work(0) on this thread, and work(1) to work(threads - 1) on as many others as can be had. Any of those
// calls may be left out.
void run_on_threads(const Machine& machine, int threads, ThreadWork work);

}  // namespace kernelc::cpu
