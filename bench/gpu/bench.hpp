// What the benchmarks of kernelc-bench-gpu share. KERNELC_BACKEND names the device. On the simulator they only
// rehearse: sizes are tiny, and no peer runs.
#pragma once

#include <benchmark/benchmark.h>

#include <algorithm>
#include <chrono>
#include <functional>
#include <kernelc/kernelc.hpp>
#include <random>

namespace kernelc::bench {

using Clock = std::chrono::steady_clock;
using Contender = std::function<void()>;

// Drawing billions of numbers would take longer than a benchmark, so matrices repeat these. The pool's length is
// odd, so no two rows are alike.
inline std::vector<double> normal_pool(size_t wanted, uint64_t seed) {
  std::vector<double> pool(std::min<size_t>(wanted, (1 << 22) + 1));
  std::mt19937_64 engine(seed);
  std::normal_distribution<double> normal;
  for (double& entry : pool) entry = normal(engine);
  return pool;
}

class GpuBench {
 public:
  GpuBench() {
    if (device.location().device_type != kDLCUDA) throw std::runtime_error("there is no GPU; see kernelc doctor");
    benchmark::AddCustomContext("device", device.name());
  }

  bool simulated() const { return device.name().starts_with("ptxsim"); }
  bool has_failed() const { return has_failed_; }

  // One case that fails, as a large one may on a small GPU, must not cost the figures of the others.
  void add(const std::string& name, const std::function<void(benchmark::State&)>& run) {
    const auto guarded = [this, run](benchmark::State& state) {
      try {
        run(state);
      } catch (const std::exception& failure) {
        state.SkipWithError(failure.what());
        has_failed_ = true;
      }
    };
    benchmark::RegisterBenchmark(name.c_str(), guarded)
        ->Iterations(1)
        ->UseManualTime()
        ->Unit(benchmark::kMillisecond);
  }

  double seconds_of(const Contender& contender) const {
    device.synchronize();
    const auto start = Clock::now();
    contender();
    device.synchronize();
    return std::chrono::duration<double>(Clock::now() - start).count();
  }

  void report(benchmark::State& state, double seconds, const std::string& label) const {
    while (state.KeepRunning()) state.SetIterationTime(seconds);
    state.SetLabel(simulated() ? label + " (simulated: not a measurement)" : label);
  }

  Context context;
  Device device{context};

 private:
  bool has_failed_ = false;
};

void add_products(GpuBench& bench);
void add_factorizations(GpuBench& bench);

}  // namespace kernelc::bench
