// A prepared 32 × 32 product through the C API, beside cblas_dgemm. It shows what a call costs beyond its
// arithmetic.
#include <random>

#include "bench/gemm_program.hpp"
#include "bench/openblas.hpp"

namespace kernelc::bench {
namespace {

constexpr int kSide = 32;
constexpr int kCalls = 20000;
constexpr int kRounds = 9;

void small_product(benchmark::State& state) {
  const Context context;
  const Device device(context, "cpu");
  const OpenBlas peer(1);
  alignas(64) std::array<std::array<double, size_t{kSide} * kSide>, 4> matrices{};
  auto& [a, b, ours, theirs] = matrices;
  std::mt19937_64 engine(1);  // NOLINT(bugprone-random-generator-seed): runs must compare
  for (auto& matrix : matrices) std::ranges::generate(matrix, [&] { return std::normal_distribution()(engine); });
  int64_t shape[] = {kSide, kSide};
  const auto value_of = [&](double* data) {
    return tensor_value({data, {kDLCPU, 0}, 2, {kDLFloat, 64, 1}, shape});
  };
  const std::array arguments{value_of(a.data()), value_of(b.data())};
  const std::array results{value_of(ours.data())};
  Instance instance = gemm_instance(context, device, "auto", "standard");
  instance.prepare(arguments);

  const auto seconds_each = [](const auto& call) {
    return seconds_of([&] {
             for (int i = 0; i < kCalls; ++i) call();
           }) /
           kCalls;
  };
  double best = INFINITY;
  double peers_best = INFINITY;
  for ([[maybe_unused]] auto round : state) {
    peers_best = std::min(peers_best, seconds_each([&] {
                            peer.multiply(kSide, matrices[0].data(), matrices[1].data(), matrices[3].data());
                          }));
    const double seconds = seconds_each([&] { instance.launch(arguments, results); });
    state.SetIterationTime(seconds);
    best = std::min(best, seconds);
  }
  if (!agree(ours, theirs, kSide)) return state.SkipWithError("the result differs from OpenBLAS's");
  state.SetLabel(peer.description());
  state.counters["us"] = best * 1e6;
  state.counters["OpenBLAS_us"] = peers_best * 1e6;
  state.counters["ratio"] = peers_best / best;
}

BENCHMARK(small_product)->Iterations(kRounds)->UseManualTime()->Unit(benchmark::kMicrosecond);

}  // namespace
}  // namespace kernelc::bench

int main(int argc, char** argv) {
  return kernelc::bench::benchmark_main(argc, argv, [] { benchmark::RunSpecifiedBenchmarks(); });
}
