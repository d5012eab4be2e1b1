// FP64 GEMM and the int8 main loop on a GPU, beside cuBLAS. The contenders take turns, and each ratio is of their
// best times. KERNELC_BACKEND names the device. On the simulator it only rehearses: sizes are tiny, and no peer
// runs.
#include <fmt/format.h>

#include <chrono>
#include <optional>
#include <random>

#include "bench/cublas.hpp"
#include "bench/gemm_program.hpp"

namespace kernelc::bench {
namespace {

using Clock = std::chrono::steady_clock;
using Contender = std::function<void()>;

struct Case {
  const char* fp64;
  const char* accuracy;
  std::vector<int> sizes;
  bool prepared = false;
};

const std::vector<Case> kCases{{"auto", "standard", {256, 512, 1024, 2048, 4096, 8192, 16384}},
                               {"int8", "standard", {2048, 4096, 8192, 16384}},
                               {"int8", "standard", {4096}, true},
                               {"int8", "exact", {4096}},
                               {"fp8", "standard", {4096}},
                               {"native", "standard", {4096}}};
constexpr int kRehearsalSize = 48;
constexpr int kMainLoopSize = 8192;

class Square {
 public:
  Square(const Device& device, int n)
      : device_(device), shape_{n, n}, memory_(device.allocate(entries() * sizeof(double))) {}

  // Drawing billions of numbers would take longer than the benchmark. The pool's length is odd, so no two rows are
  // alike.
  void fill_normal(uint64_t seed) const {
    std::vector<double> pool(std::min<size_t>(entries(), (1 << 22) + 1));
    std::mt19937_64 engine(seed);
    std::normal_distribution<double> normal;
    for (double& entry : pool) entry = normal(engine);
    for (size_t done = 0; done < entries(); done += pool.size()) {
      device_.upload(data() + done, pool.data(), std::min(pool.size(), entries() - done) * sizeof(double));
    }
  }

  // About 128 rows, at a step that meets every place in a tile.
  std::vector<double> sample() const {
    const int64_t n = shape_[0];
    std::vector<double> rows;
    for (int64_t row = n - 1; row >= 0; row -= n / 128 | 1) {
      rows.resize(rows.size() + n);
      device_.download(&rows[rows.size() - n], data() + row * n, n * sizeof(double));
    }
    return rows;
  }

  double* data() const { return static_cast<double*>(memory_.get()); }
  kc_value value(const char* name = nullptr) {
    return tensor_value({data(), device_.location(), 2, {kDLFloat, 64, 1}, shape_}, name);
  }

 private:
  size_t entries() const { return static_cast<size_t>(shape_[0]) * shape_[1]; }

  Device device_;
  int64_t shape_[2];
  std::shared_ptr<void> memory_;
};

struct Operands {
  Operands(const Device& device, int n) : a(device, n), b(device, n), c(device, n) {
    a.fill_normal(1);
    b.fill_normal(2);
  }

  Square a;
  Square b;
  Square c;
};

class Bench {
 public:
  Bench() {
    if (device_.location().device_type != kDLCUDA) throw std::runtime_error("there is no GPU; see kernelc doctor");
    if (!simulated()) peer_.emplace(device_);
    benchmark::AddCustomContext("device", device_.name());
  }

  bool simulated() const { return device_.name().starts_with("ptxsim"); }

  void gemm(benchmark::State& state, const Case& asked, int n) {
    Operands x(device_, n);
    Instance instance = gemm_instance(context_, device_, asked.fp64, asked.accuracy);
    std::vector arguments{x.a.value()};
    asked.prepared ? instance.bind(x.b.value("b")) : arguments.push_back(x.b.value());
    instance.prepare(arguments);
    const std::array results{x.c.value()};
    std::vector<Contender> contenders{[&] { instance.launch(arguments, results); }};
    if (peer_) contenders.emplace_back([&] { peer_->multiply(n, x.a.data(), x.b.data(), x.c.data(), false); });
    if (peer_ && peer_->can_emulate())
      contenders.emplace_back([&] { peer_->multiply(n, x.a.data(), x.b.data(), x.c.data(), true); });

    contenders[0]();
    const nlohmann::json step = main_step(instance);
    const std::vector<double> ours = x.c.sample();
    const std::vector<double> best = best_seconds(contenders);
    if (!agree(ours, x.c.sample(), n)) throw std::runtime_error("the result differs from cuBLAS's");
    report(state, best[0], step.at("kernel"));
    if (!peer_) return;
    state.counters["TFLOP/s"] = 2e-12 * n * n * n / best[0];
    state.counters["products"] = step.value("products", 0);
    state.counters["fallback"] = step.value("fallback_fraction", 0.0);
    state.counters["vs_native"] = best[1] / best[0];
    if (peer_->can_emulate()) state.counters["vs_emulated"] = best[2] / best[0];
  }

  // One launch multiplies every modulus and reduces the sums, while cuBLASLt writes plain int32. The guard's short
  // product counts toward our time, and not toward our work.
  void main_loop(benchmark::State& state, int n) {
    Operands x(device_, n);
    Instance instance = gemm_instance(context_, device_, "int8", "standard");
    const std::array arguments{x.a.value(), x.b.value()};
    const std::array results{x.c.value()};
    instance.launch(arguments, results);
    const nlohmann::json step = main_step(instance);
    const int moduli = step.at("moduli");
    // The doubles' bytes serve as random int8, and the peer runs as many products, so that both draw power for as
    // long.
    const std::vector<Contender> ways =
        peer_ ? peer_->int8_products(n, x.a.data(), x.b.data(), x.c.data()) : std::vector<Contender>();
    double seconds = INFINITY;
    double peers_seconds = INFINITY;
    for (int round = 0; round < (peer_ ? 10 : 1); ++round) {
      seconds = std::min(seconds, product_seconds(instance.measure(arguments, results, 1)));
      for (const Contender& way : ways) {
        peers_seconds = std::min(peers_seconds, seconds_of([&] {
                                   for (int i = 0; i < moduli; ++i) way();
                                 }));
      }
    }
    report(state, seconds, step.at("kernel"));
    if (!peer_) return;
    state.counters["TOP/s"] = 2e-12 * moduli * n * n * n / seconds;
    state.counters["vs_cuBLASLt"] = peers_seconds / seconds;
  }

 private:
  void report(benchmark::State& state, double seconds, const std::string& kernel) const {
    while (state.KeepRunning()) state.SetIterationTime(seconds);
    state.SetLabel(simulated() ? kernel + " (simulated: not a measurement)" : kernel);
  }

  static double product_seconds(const std::string& measured) {
    const nlohmann::json steps = nlohmann::json::parse(measured).at("steps");
    double seconds = 0;
    for (const nlohmann::json& step : steps) {
      if (step.at("op") == "residue.product") seconds += step.at("seconds").get<double>();
    }
    return seconds;
  }

  double seconds_of(const Contender& contender) const {
    device_.synchronize();
    const auto start = Clock::now();
    contender();
    device_.synchronize();
    return std::chrono::duration<double>(Clock::now() - start).count();
  }

  std::vector<double> best_seconds(const std::vector<Contender>& contenders) const {
    const auto until = Clock::now() + std::chrono::milliseconds(peer_ ? 1000 : 0);
    std::vector<double> best(contenders.size(), INFINITY);
    for (int round = 0; round < 2 || Clock::now() < until; ++round) {
      for (size_t i = 0; i < contenders.size(); ++i) best[i] = std::min(best[i], seconds_of(contenders[i]));
    }
    return best;
  }

  Context context_;
  Device device_{context_};
  std::optional<Cublas> peer_;
};

void run_benchmarks() {
  Bench bench;
  bool failed = false;
  // One case that fails, as a large one may on a small GPU, must not cost the figures of the others.
  const auto add = [&failed](const std::string& name, const std::function<void(benchmark::State&)>& run) {
    const auto guarded = [&failed, run](benchmark::State& state) {
      try {
        run(state);
      } catch (const std::exception& failure) {
        state.SkipWithError(failure.what());
        failed = true;
      }
    };
    benchmark::RegisterBenchmark(name.c_str(), guarded)
        ->Iterations(1)
        ->UseManualTime()
        ->Unit(benchmark::kMillisecond);
  };
  const int loop_size = bench.simulated() ? kRehearsalSize : kMainLoopSize;
  add(fmt::format("int8_main_loop/{}", loop_size),
      [&](benchmark::State& state) { bench.main_loop(state, loop_size); });
  for (const Case& each : kCases) {
    for (const int n : bench.simulated() ? std::vector{kRehearsalSize} : each.sizes) {
      add(fmt::format("gemm/{}/{}{}/{}", each.fp64, each.accuracy, each.prepared ? "/prepared" : "", n),
          [&bench, &each, n](benchmark::State& state) { bench.gemm(state, each, n); });
    }
  }
  benchmark::RunSpecifiedBenchmarks();
  if (failed) throw std::runtime_error("a benchmark failed");
}

}  // namespace
}  // namespace kernelc::bench

int main(int argc, char** argv) {
  return kernelc::bench::benchmark_main(argc, argv, kernelc::bench::run_benchmarks);
}
