#include "bindings/blas/gains.hpp"

#include <sched.h>

#include <algorithm>
#include <cmath>

namespace kernelc::blas {
namespace {

// Below these, no emulation is predicted to pay, and asking would cost more than the call.
constexpr double kLeastMultiplyAdds = 512.0 * 512 * 512;
constexpr int64_t kLeastSide = 64;
// The cost model is rough, and the real library's kernels may be better than the native ones that it prices.
constexpr double kLeastGain = 1.2;
// All are assumed. They favour the host: a fast core at its peak, and copies from pageable memory.
constexpr double kMultiplyAddsOfACore = 40e9;
constexpr double kCopiedBytesASecond = 8e9;
// A solve's columns follow one another, and LU searches each for its pivot.
constexpr double kSecondsAColumn = 1e-6;
constexpr double kSecondsAPivot = 3e-6;

double seconds_on_host(const Call& call) {
  cpu_set_t cores{};
  sched_getaffinity(0, sizeof cores, &cores);
  return call.multiply_adds() / (kMultiplyAddsOfACore * CPU_COUNT(&cores));
}

double seconds_to_copy(const Call& call) {
  const auto entries = [](const Matrix& x) { return static_cast<double>(x.rows) * static_cast<double>(x.columns); };
  const double all = entries(call.a) * (call.factors ? 2 : 1) + (call.b.data != call.a.data ? entries(call.b) : 0) +
                     entries(call.c) * (call.reads_its_output() ? 2 : 1);
  return all * call.width * sizeof(double) / kCopiedBytesASecond;
}

// Every call is priced as plain products with as many multiply-adds, so one small program answers for all forms.
std::optional<Prediction> predict(Engine& engine, const Call& call) {
  const double multiply_adds = call.multiply_adds() / (call.width * call.width * static_cast<double>(call.batches));
  const auto rest = [&](double first, double second) {
    return std::max<int64_t>(std::llround(multiply_adds / (first * second)), 1);
  };
  if (call.is_product()) {
    const int64_t k = call.a.columns * (call.kind == Kind::kRank2Update ? 2 : 1);
    return engine.predict({call.width, call.batches, call.c.rows, rest(call.c.rows, k), k});
  }
  // A solve halves its matrix again and again, with a product between the halves.
  const int64_t order = std::min(call.a.rows, call.a.columns);
  const double serial = order * (call.factors && call.kind == Kind::kLu ? kSecondsAPivot : kSecondsAColumn);
  Prediction total{serial, serial};
  for (int64_t half = order / 2, count = 1; half >= kLeastSide / 2; half /= 2, count *= 2) {
    const auto level = engine.predict({call.width, call.batches, half, rest(order, order / 2.0), half});
    if (!level) return std::nullopt;
    total = {total.best + count * level->best, total.native + count * level->native};
  }
  return total;
}

}  // namespace

bool is_large(const Call& call) {
  const int64_t least_side = std::min({call.a.rows, call.a.columns, call.factors ? kLeastSide : call.c.columns});
  return least_side >= kLeastSide && call.multiply_adds() >= kLeastMultiplyAdds;
}

bool may_beat_the_host(const Call& call) {
  return is_large(call) && kLeastGain * seconds_to_copy(call) < seconds_on_host(call);
}

bool beats_the_host(Engine& engine, const Call& call) {
  if (engine.device().location().device_type == kDLCPU) return false;
  const std::optional<Prediction> prediction = predict(engine, call);
  return prediction && kLeastGain * (prediction->best + seconds_to_copy(call)) < seconds_on_host(call);
}

bool beats_cublas(Engine& engine, const Call& call) {
  const std::optional<Prediction> prediction = predict(engine, call);
  return prediction && kLeastGain * prediction->best < prediction->native;
}

}  // namespace kernelc::blas
