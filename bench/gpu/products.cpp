// FP64 GEMM, real and complex, and the int8 main loop on a GPU, beside cuBLAS. The contenders take turns, and each
// ratio is of their best times.
#include <fmt/format.h>

#include <optional>

#include "bench/gemm_program.hpp"
#include "bench/gpu/bench.hpp"
#include "bench/gpu/cublas.hpp"

namespace kernelc::bench {
namespace {

struct Case {
  const char* fp64;
  const char* accuracy;
  std::vector<int> sizes;
  bool prepared = false;
  int parts = 1;  // of an entry: 2 if it is complex
};

const std::vector<Case> kCases{{"auto", "standard", {256, 512, 1024, 2048, 4096, 8192, 16384}},
                               {"int8", "standard", {2048, 4096, 8192, 16384}},
                               {"int8", "standard", {4096}, true},
                               {"int8", "exact", {4096}},
                               {"fp8", "standard", {4096}},
                               {"int8", "normwise", {8192}},
                               {"native", "standard", {4096}},
                               {"auto", "standard", {2048, 4096, 8192}, false, 2},
                               {"int8", "standard", {8192}, false, 2},
                               {"int8", "normwise", {8192}, false, 2},
                               {"native", "standard", {4096}, false, 2}};
constexpr int kRehearsalSize = 48;
constexpr int kMainLoopSize = 8192;

class Square {
 public:
  Square(const Device& device, int n, int parts)
      : device_(device), shape_{n, n}, parts_(parts), memory_(device.allocate(doubles() * sizeof(double))) {}

  void fill_normal(uint64_t seed) const {
    const std::vector<double> pool = normal_pool(doubles(), seed);
    for (size_t done = 0; done < doubles(); done += pool.size()) {
      device_.upload(data() + done, pool.data(), std::min(pool.size(), doubles() - done) * sizeof(double));
    }
  }

  // About 128 rows, at a step that meets every place in a tile.
  std::vector<double> sample() const {
    const int64_t n = shape_[0];
    std::vector<double> rows;
    for (int64_t row = n - 1; row >= 0; row -= n / 128 | 1) {
      const int64_t length = n * parts_;
      rows.resize(rows.size() + length);
      device_.download(&rows[rows.size() - length], data() + row * length, length * sizeof(double));
    }
    return rows;
  }

  double* data() const { return static_cast<double*>(memory_.get()); }
  kc_value value(const char* name = nullptr) {
    const DLDataType type = parts_ == 1 ? DLDataType{kDLFloat, 64, 1} : DLDataType{kDLComplex, 128, 1};
    return tensor_value({data(), device_.location(), 2, type, shape_}, name);
  }

 private:
  size_t doubles() const { return static_cast<size_t>(shape_[0]) * shape_[1] * parts_; }

  Device device_;
  int64_t shape_[2];
  int parts_;
  std::shared_ptr<void> memory_;
};

struct Operands {
  Operands(const Device& device, int n, int parts = 1)
      : a(device, n, parts), b(device, n, parts), c(device, n, parts) {
    a.fill_normal(1);
    b.fill_normal(2);
  }

  Square a;
  Square b;
  Square c;
};

class Products {
 public:
  explicit Products(const GpuBench& bench) : bench_(bench) {
    if (!bench.simulated()) peer_.emplace(device_);
  }

  void gemm(benchmark::State& state, const Case& asked, int n) {
    Operands x(device_, n, asked.parts);
    Instance instance =
        gemm_instance(context_, device_, asked.fp64, asked.accuracy, asked.parts == 1 ? "f64" : "complex<f64>");
    std::vector arguments{x.a.value()};
    asked.prepared ? instance.bind(x.b.value("b")) : arguments.push_back(x.b.value());
    instance.prepare(arguments);
    const std::array results{x.c.value()};
    std::vector<Contender> contenders{[&] { instance.launch(arguments, results); }};
    for (const bool emulated : {false, true}) {
      if (!peer_ || (emulated && !peer_->can_emulate())) break;
      contenders.emplace_back(
          [&, emulated] { peer_->multiply(n, asked.parts, x.a.data(), x.b.data(), x.c.data(), emulated); });
    }

    contenders[0]();
    const nlohmann::json step = main_step(instance);
    const std::vector<double> ours = x.c.sample();
    const std::vector<double> best = best_seconds(contenders);
    if (!agree(ours, x.c.sample(), n * asked.parts)) throw std::runtime_error("the result differs from cuBLAS's");
    bench_.report(state, best[0], step.at("kernel"));
    if (!peer_) return;
    state.counters["TFLOP/s"] = 2e-12 * asked.parts * asked.parts * n * n * n / best[0];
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
        peers_seconds = std::min(peers_seconds, bench_.seconds_of([&] {
          for (int i = 0; i < moduli; ++i) way();
        }));
      }
    }
    bench_.report(state, seconds, step.at("kernel"));
    if (!peer_) return;
    state.counters["TOP/s"] = 2e-12 * moduli * n * n * n / seconds;
    state.counters["vs_cuBLASLt"] = peers_seconds / seconds;
  }

 private:
  static double product_seconds(const std::string& measured) {
    const nlohmann::json steps = nlohmann::json::parse(measured).at("steps");
    double seconds = 0;
    for (const nlohmann::json& step : steps) {
      if (step.at("op") == "residue.product") seconds += step.at("seconds").get<double>();
    }
    return seconds;
  }

  std::vector<double> best_seconds(const std::vector<Contender>& contenders) const {
    const auto until = Clock::now() + std::chrono::milliseconds(peer_ ? 1000 : 0);
    std::vector<double> best(contenders.size(), INFINITY);
    for (int round = 0; round < 2 || Clock::now() < until; ++round) {
      for (size_t i = 0; i < contenders.size(); ++i) best[i] = std::min(best[i], bench_.seconds_of(contenders[i]));
    }
    return best;
  }

  const GpuBench& bench_;
  Context context_ = bench_.context;
  Device device_ = bench_.device;
  std::optional<Cublas> peer_;
};

}  // namespace

void add_products(GpuBench& bench) {
  const auto products = std::make_shared<Products>(bench);
  const int loop_size = bench.simulated() ? kRehearsalSize : kMainLoopSize;
  bench.add(fmt::format("int8_main_loop/{}", loop_size),
            [=](benchmark::State& state) { products->main_loop(state, loop_size); });
  for (const Case& each : kCases) {
    for (const int n : bench.simulated() ? std::vector{kRehearsalSize} : each.sizes) {
      bench.add(fmt::format("{}/{}/{}{}/{}", each.parts == 1 ? "gemm" : "complex_gemm", each.fp64, each.accuracy,
                            each.prepared ? "/prepared" : "", n),
                [products, &each, n](benchmark::State& state) { products->gemm(state, each, n); });
    }
  }
}

}  // namespace kernelc::bench
