// Real and complex FP64 GEMM on the CPU plugin, beside OpenBLAS. Each iteration times one call of each, and the
// ratios are of the best times. OMP_NUM_THREADS sets the threads of both, and KERNELC_CPU_PATH the plugin's path.
#include <fmt/format.h>
#include <omp.h>

#include <algorithm>
#include <array>
#include <functional>
#include <random>

#include "bench/gemm_program.hpp"
#include "bench/int8_peak.hpp"
#include "bench/openblas.hpp"

namespace kernelc::bench {
namespace {

constexpr int kSize = 2048;
constexpr int64_t kEntries = int64_t{kSize} * kSize;
constexpr double kOperations = 2.0 * kSize * kEntries;
constexpr int kIterations = 9;

// It has room for complex entries, and a real matrix takes the first half.
class Square {
 public:
  Square(const Device& device, uint64_t seed) : memory_(device.allocate(2 * kEntries * sizeof(double))) {
    std::mt19937_64 engine(seed);
    std::normal_distribution<double> normal;
    std::generate_n(data(), 2 * kEntries, [&] { return normal(engine); });
  }

  double* data() const { return static_cast<double*>(memory_.get()); }
  kc_value value() { return tensor_value({data(), {kDLCPU, 0}, 2, {kDLFloat, 64, 1}, shape_}); }
  kc_value complex_value() { return tensor_value({data(), {kDLCPU, 0}, 2, {kDLComplex, 128, 1}, shape_}); }

 private:
  std::shared_ptr<void> memory_;
  int64_t shape_[2] = {kSize, kSize};
};

class Bench {
 public:
  void describe() const {
    benchmark::AddCustomContext("device", device_.name());
    benchmark::AddCustomContext("threads", std::to_string(threads_));
    benchmark::AddCustomContext("peer", peer_.description());
  }

  void run(benchmark::State& state, const char* fp64, const char* accuracy) {
    Instance instance = gemm_instance(context_, device_, fp64, accuracy);
    const kc_value arguments[] = {a_.value(), b_.value()};
    const kc_value results[] = {ours_.value()};
    instance.launch(arguments, results);
    const nlohmann::json step = main_step(instance);
    const std::string kernel = step.at("kernel");
    const int products = step.value("products", 0);

    double best = INFINITY;
    double peers_best = INFINITY;
    double peak = 0;
    while (state.KeepRunning()) {
      peers_best =
          std::min(peers_best, seconds_of([&] { peer_.multiply(kSize, a_.data(), b_.data(), theirs_.data()); }));
      const double seconds = seconds_of([&] { instance.launch(arguments, results); });
      state.SetIterationTime(seconds);
      best = std::min(best, seconds);
      if (products > 0) peak = std::max(peak, measure_int8_peak(kernel, threads_).value_or(0));
    }
    if (!agree({ours_.data(), kEntries}, {theirs_.data(), kEntries}, kSize))
      return state.SkipWithError("the result differs from OpenBLAS's");

    state.SetLabel(kernel);
    state.counters["GFLOP/s"] = kOperations / best / 1e9;
    state.counters["OpenBLAS"] = kOperations / peers_best / 1e9;
    state.counters["ratio"] = peers_best / best;
    if (products == 0) return;
    state.counters["products"] = products;
    state.counters["fallback"] = step.at("fallback_fraction").get<double>();
    if (peak == 0) return;
    state.counters["peak_GOP/s"] = peak / 1e9;
    // On this data the standard guard's product covers only the first terms, so it is not counted as useful work.
    const double whole_products = products - (std::string_view(accuracy) == "standard" ? 1 : 0);
    state.counters["peak_share"] = whole_products * kOperations / best / peak;
  }

  // Beside ZGEMM, and beside the real product by the same method.
  void run_complex(benchmark::State& state, const char* fp64, const char* accuracy) {
    Instance real = gemm_instance(context_, device_, fp64, accuracy);
    Instance complex = gemm_instance(context_, device_, fp64, accuracy, "complex<f64>");
    const std::array<std::function<void()>, 3> contenders{
        [&] { peer_.multiply_complex(kSize, a_.data(), b_.data(), theirs_.data()); },
        [&] { real.launch(std::array{a_.value(), b_.value()}, std::array{ours_.value()}); },
        [&] {
          complex.launch(std::array{a_.complex_value(), b_.complex_value()}, std::array{ours_.complex_value()});
        }};
    for (const auto& contender : contenders) contender();
    std::array<double, 3> best{INFINITY, INFINITY, INFINITY};
    while (state.KeepRunning()) {
      double seconds = 0;
      for (size_t i = 0; i < best.size(); ++i) {
        seconds = seconds_of(contenders[i]);
        best[i] = std::min(best[i], seconds);
      }
      state.SetIterationTime(seconds);
    }
    if (!agree({ours_.data(), 2 * kEntries}, {theirs_.data(), 2 * kEntries}, 2 * kSize))
      return state.SkipWithError("the result differs from OpenBLAS's");

    const auto [peers_best, reals_best, own_best] = best;
    const nlohmann::json step = main_step(complex);
    state.SetLabel(step.at("kernel").get<std::string>());
    state.counters["GFLOP/s"] = 4 * kOperations / own_best / 1e9;
    state.counters["OpenBLAS"] = 4 * kOperations / peers_best / 1e9;
    state.counters["ratio"] = peers_best / own_best;
    state.counters["times_real"] = own_best / reals_best;
    if (step.contains("products")) state.counters["products"] = step.at("products").get<double>();
  }

 private:
  int threads_ = omp_get_max_threads();
  Context context_;
  Device device_{context_, "cpu", threads_};
  OpenBlas peer_{threads_};
  Square a_{device_, 1};
  Square b_{device_, 2};
  Square ours_{device_, 3};
  Square theirs_{device_, 4};
};

void run_benchmarks() {
  constexpr std::pair<const char*, const char*> kCases[] = {
      {"native", "standard"}, {"int8", "standard"}, {"int8", "exact"}, {"fp8", "standard"}, {"fp8", "exact"}};
  Bench bench;
  bench.describe();
  const auto add = [&bench](const char* name, auto run, const char* fp64, const char* accuracy) {
    benchmark::RegisterBenchmark(fmt::format("{}/{}/{}", name, fp64, accuracy).c_str(),
                                 [=, &bench](benchmark::State& state) { (bench.*run)(state, fp64, accuracy); })
        ->Iterations(kIterations)
        ->UseManualTime()
        ->Unit(benchmark::kMillisecond);
  };
  for (const auto& [fp64, accuracy] : kCases) add("gemm", &Bench::run, fp64, accuracy);
  for (const char* fp64 : {"native", "int8", "fp8"}) add("complex_gemm", &Bench::run_complex, fp64, "standard");
  benchmark::RunSpecifiedBenchmarks();
}

}  // namespace
}  // namespace kernelc::bench

int main(int argc, char** argv) {
  return kernelc::bench::benchmark_main(argc, argv, kernelc::bench::run_benchmarks);
}
