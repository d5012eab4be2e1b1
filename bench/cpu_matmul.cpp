// Narrow products on the CPU plugin, beside OpenBLAS's f32 product of the same values. Each iteration times both,
// and the ratios are of the best times. OMP_NUM_THREADS sets the threads of both.
#include <fmt/format.h>
#include <omp.h>

#include <algorithm>
#include <random>

#include "bench/gemm_program.hpp"
#include "bench/openblas.hpp"
#include "numerics/narrow/fp4.hpp"

namespace kernelc::bench {
namespace {

enum class Weights { kF32, kBf16, kFp8, kMxfp4 };

struct Case {
  Weights weights;
  int m;
  int n;
  int k;
  bool trans_b;

  const char* element() const { return weights == Weights::kF32 ? "f32" : "bf16"; }
  std::string name() const {
    constexpr const char* kNames[] = {"f32", "bf16", "fp8", "mxfp4"};
    return fmt::format("{}/{}x{}x{}/{}", kNames[static_cast<int>(weights)], m, n, k, trans_b ? "nk" : "kn");
  }
};

// FP8 weights have a scale for each 128 × 128 block. All scales are 1, which the plugin can't know.
std::string source_of(const Case& shape) {
  const bool scaled = shape.weights >= Weights::kFp8;
  const bool is_fp4 = shape.weights == Weights::kMxfp4;
  return fmt::format(R"(!x = tensor<?x?x{}>
!w = tensor<?x?x{}>
!s = tensor<?x?x{}>
!y = tensor<?x?xf32>
func.func @product(%a: !x, {}) -> !y {{
  {}
  %c = kc.gemm %a, %b {{trans_b = {}}} : (!x, !x) -> !y
  return %c : !y
}})",
                     shape.element(), is_fp4 ? "ui8" : "f8E4M3FN", is_fp4 ? "f8E8M0FNU" : "f32",
                     scaled ? "%w: !w, %scales: !s" : "%b: !x",
                     scaled ? fmt::format("%b = kc.dequantize %w, %scales {{block = {}}} : (!w, !s) -> !x",
                                          is_fp4 ? "[1, 32]" : "[128, 128]")
                            : "",
                     shape.trans_b);
}

// A matrix as f32 for the peer, and in its own type for the plugin.
class Operand {
 public:
  Operand(const Device& device, int64_t rows, int64_t columns)
      : shape_{rows, columns}, wide_(device.allocate(rows * columns * sizeof(float))), own_(wide_) {}

  std::span<float> floats() const { return {static_cast<float*>(wide_.get()), size_t(shape_[0] * shape_[1])}; }
  kc_value value() { return tensor_value({own_.get(), {kDLCPU, 0}, 2, type_, own_shape_}); }

  void randomize(const Device& device, Weights kind, std::mt19937& engine) {
    std::uniform_real_distribution<float> uniform(-1, 1);
    std::ranges::generate(floats(), [&] { return uniform(engine); });
    if (kind == Weights::kBf16) narrow<numerics::BF16>(device, kDLBfloat);
    if (kind == Weights::kFp8) narrow<numerics::E4M3>(device, KC_DL_F8E4M3FN);
    if (kind == Weights::kMxfp4) pack(device);
  }

  template <class Narrow>
  void narrow(const Device& device, uint8_t code) {
    own_ = device.allocate(floats().size() * sizeof(Narrow));
    type_ = {code, 8 * sizeof(Narrow), 1};
    auto* to = static_cast<Narrow*>(own_.get());
    for (float& x : floats()) {
      *to = Narrow::nearest(x);
      x = (to++)->to_float();
    }
  }

 private:
  void pack(const Device& device) {
    own_ = device.allocate(floats().size() / 2);
    type_ = {kDLUInt, 8, 1};
    own_shape_[1] /= 2;
    auto* to = static_cast<uint8_t*>(own_.get());
    for (size_t i = 0; i < floats().size(); ++i) {
      const uint32_t code = numerics::fp4_code(floats()[i]);
      to[i / 2] = i % 2 == 0 ? code : to[i / 2] | code << 4;
      floats()[i] = numerics::fp4_value(code);
    }
  }

  int64_t shape_[2];
  int64_t own_shape_[2]{shape_[0], shape_[1]};
  std::shared_ptr<void> wide_;
  std::shared_ptr<void> own_;
  DLDataType type_{kDLFloat, 32, 1};
};

void compare(benchmark::State& state, const Context& context, const Device& device, const OpenBlas& peer,
             const Case& shape) {
  const auto [weights, m, n, k, trans_b] = shape;
  const int rows = trans_b ? n : k;
  const int columns = trans_b ? k : n;
  Operand a(device, m, k), b(device, rows, columns);
  const bool is_fp4 = weights == Weights::kMxfp4;
  Operand scales(device, is_fp4 ? rows : rows / 128, columns / (is_fp4 ? numerics::kMxBlock : 128));
  Operand ours(device, m, n), theirs(device, m, n);
  std::mt19937 engine(m);
  a.randomize(device, std::min(weights, Weights::kBf16), engine);
  b.randomize(device, weights, engine);
  std::ranges::fill(scales.floats(), 1);
  if (is_fp4) scales.narrow<numerics::E8M0>(device, KC_DL_F8E8M0FNU);

  const std::string source = source_of(shape);
  Instance instance(
      Function(compile(context, {.source = source, .architectures = {device.architecture()}}), device));
  const kc_value arguments[] = {a.value(), b.value(), scales.value()};
  const kc_value results[] = {ours.value()};
  // Thin products are short, so several are timed together.
  const int calls = m <= 64 ? 16 : 1;
  const auto time = [&](const auto& work) {
    return seconds_of([&] {
             for (int call = 0; call < calls; ++call) work();
           }) /
           calls;
  };
  double best = INFINITY;
  double peers_best = INFINITY;
  while (state.KeepRunning()) {
    peers_best = std::min(peers_best, time([&] {
                            peer.multiply(shape.m, shape.n, shape.k, shape.trans_b, a.floats().data(),
                                          b.floats().data(), theirs.floats().data());
                          }));
    const double seconds =
        time([&] { instance.launch({arguments, shape.weights >= Weights::kFp8 ? 3U : 2U}, results); });
    state.SetIterationTime(seconds);
    best = std::min(best, seconds);
  }
  // A sum's typical size is √k / 3, and its typical error √k roundings of that.
  const auto is_close = [limit = 0x1p-21 * k](float x, float y) { return std::abs(x - y) <= limit; };
  if (!std::ranges::equal(ours.floats(), theirs.floats(), is_close)) {
    return state.SkipWithError("the result differs from OpenBLAS's");
  }
  state.counters["GFLOP/s"] = 2.0 * m * n * k / best / 1e9;
  state.counters["OpenBLAS"] = 2.0 * m * n * k / peers_best / 1e9;
  state.counters["ratio"] = peers_best / best;
}

void run_benchmarks() {
  using enum Weights;
  constexpr Case kCases[] = {
      {kF32, 2048, 2048, 2048, false}, {kF32, 2048, 2048, 2048, true},   {kBf16, 2048, 2048, 2048, true},
      {kFp8, 2048, 2048, 2048, true},  {kF32, 32, 4096, 4096, true},     {kF32, 1, 4096, 4096, true},
      {kF32, 1, 4096, 4096, false},    {kBf16, 1, 4096, 4096, true},     {kBf16, 1, 4096, 4096, false},
      {kFp8, 1, 4096, 4096, true},     {kBf16, 8, 4096, 4096, true},     {kBf16, 8, 4096, 4096, false},
      {kMxfp4, 1, 4096, 4096, true},   {kMxfp4, 2048, 2048, 2048, true},
  };
  const int threads = omp_get_max_threads();
  const Context context;
  const Device device(context, "cpu", threads);
  const OpenBlas peer(threads);
  benchmark::AddCustomContext("device", fmt::format("{}, {} threads", device.name(), threads));
  benchmark::AddCustomContext("peer", peer.description());
  for (const Case& shape : kCases) {
    benchmark::RegisterBenchmark(shape.name().c_str(),
                                 [&](benchmark::State& state) { compare(state, context, device, peer, shape); })
        ->Iterations(7)
        ->UseManualTime()
        ->Unit(benchmark::kMillisecond);
  }
  benchmark::RunSpecifiedBenchmarks();
}

}  // namespace
}  // namespace kernelc::bench

int main(int argc, char** argv) {
  return kernelc::bench::benchmark_main(argc, argv, kernelc::bench::run_benchmarks);
}
