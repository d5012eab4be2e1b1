// Native LU and Cholesky on the CPU plugin, in place, beside OpenBLAS's. Each iteration times one call of each, and
// the ratios are of the best times. OpenBLAS always gets the column-major layout that it is made for.
// OMP_NUM_THREADS sets the threads of both.
#include <fmt/format.h>
#include <omp.h>

#include <algorithm>
#include <random>

#include "bench/gemm_program.hpp"
#include "bench/openblas.hpp"

namespace kernelc::bench {
namespace {

constexpr int kSize = 4096;
constexpr int64_t kEntries = int64_t{kSize} * kSize;
constexpr int kIterations = 5;

constexpr const char* kSource = R"(
!m = tensor<?x?xf64>
func.func @lu(%a: !m) -> (!m {kc.alias = 0}, tensor<i32>) {
  %lu, %pivots, %status = kc.lu %a : (!m) -> (!m, tensor<?xi32>, tensor<i32>)
  return %lu, %status : !m, tensor<i32>
}
func.func @cholesky(%a: !m) -> (!m {kc.alias = 0}, tensor<i32>) {
  %l, %status = kc.cholesky %a {other = "keep"} : (!m) -> (!m, tensor<i32>)
  return %l, %status : !m, tensor<i32>
})";

class Bench {
 public:
  void describe() const {
    benchmark::AddCustomContext("device", device_.name());
    benchmark::AddCustomContext("threads", std::to_string(threads_));
    benchmark::AddCustomContext("peer", peer_.description());
  }

  void run(benchmark::State& state, const std::string& entry, bool is_row_major) {
    const bool is_lu = entry == "lu";
    const std::vector<double> given = symmetric_matrix(1, is_lu ? 0 : kSize);
    const CompileOptions options{.source = kSource, .architectures = {device_.architecture()}, .fp64 = "native"};
    Instance instance(Function(compile(context_, options), device_, entry));
    auto* ours = static_cast<double*>(ours_.get());
    auto* theirs = static_cast<double*>(theirs_.get());
    int64_t shape[] = {kSize, kSize};
    int64_t strides[] = {is_row_major ? kSize : 1, is_row_major ? 1 : kSize};
    int32_t status = 0;
    const kc_value values[] = {tensor_value({ours, {kDLCPU, 0}, 2, {kDLFloat, 64, 1}, shape, strides}),
                               tensor_value({&status, {kDLCPU, 0}, 0, {kDLInt, 32, 1}})};

    double best = INFINITY;
    double peers_best = INFINITY;
    while (state.KeepRunning()) {
      std::ranges::copy(given, theirs);
      peers_best = std::min(peers_best,
                            seconds_of([&] { is_lu ? peer_.lu(kSize, theirs) : peer_.cholesky(kSize, theirs); }));
      std::ranges::copy(given, ours);
      const double seconds = seconds_of([&] { instance.launch(std::span(values, 1), values); });
      state.SetIterationTime(seconds);
      best = std::min(best, seconds);
    }
    // Another pivot anywhere would move whole rows.
    constexpr double kTolerance = 1e-6;
    for (int64_t at = 0; at < kEntries; ++at) {
      const double difference = ours[at % kSize * strides[0] + at / kSize * strides[1]] - theirs[at];
      if (status != 0 || !(std::abs(difference) <= kTolerance))
        return state.SkipWithError("the result differs from OpenBLAS's");
    }
    const double operations = (is_lu ? 2.0 : 1.0) / 3 * kSize * kEntries;
    state.counters["GFLOP/s"] = operations / best / 1e9;
    state.counters["OpenBLAS"] = operations / peers_best / 1e9;
    state.counters["ratio"] = peers_best / best;
  }

 private:
  // It is the same matrix in either layout.
  static std::vector<double> symmetric_matrix(uint64_t seed, double added_to_diagonal) {
    std::vector<double> a(kEntries);
    std::mt19937_64 engine(seed);
    std::normal_distribution<double> normal;
    for (int64_t i = 0; i < kSize; ++i) {
      for (int64_t j = 0; j <= i; ++j) a[i * kSize + j] = a[j * kSize + i] = normal(engine);
      a[i * kSize + i] += added_to_diagonal;
    }
    return a;
  }

  int threads_ = omp_get_max_threads();
  Context context_;
  Device device_{context_, "cpu", threads_};
  OpenBlas peer_{threads_};
  std::shared_ptr<void> ours_ = device_.allocate(kEntries * sizeof(double));
  std::shared_ptr<void> theirs_ = device_.allocate(kEntries * sizeof(double));
};

void run_benchmarks() {
  Bench bench;
  bench.describe();
  for (const char* entry : {"lu", "cholesky"}) {
    for (const bool is_row_major : {true, false}) {
      const std::string name = fmt::format("{}/{}_major", entry, is_row_major ? "row" : "column");
      benchmark::RegisterBenchmark(name.c_str(),
                                   [=, &bench](benchmark::State& state) { bench.run(state, entry, is_row_major); })
          ->Iterations(kIterations)
          ->UseManualTime()
          ->Unit(benchmark::kMillisecond);
    }
  }
  benchmark::RunSpecifiedBenchmarks();
}

}  // namespace
}  // namespace kernelc::bench

int main(int argc, char** argv) {
  return kernelc::bench::benchmark_main(argc, argv, kernelc::bench::run_benchmarks);
}
