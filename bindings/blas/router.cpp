#include "bindings/blas/router.hpp"

#include <dlfcn.h>
#include <fmt/format.h>
#include <sched.h>

#include <algorithm>
#include <atomic>
#include <cstdio>
#include <set>

#include "bindings/blas/engine.hpp"

namespace kernelc::blas {
namespace {

constexpr std::array kRoutineNames{"dgemm", "zgemm", "dsyrk", "cublasDgemm", "cublasZgemm"};

// Below these, no emulation is predicted to pay, and asking would cost more than the call.
constexpr double kLeastMultiplyAdds = 512.0 * 512 * 512;
constexpr int64_t kLeastSide = 64;
// The cost model is rough, and the real library's kernels may be better than the native ones that it prices.
constexpr double kLeastGain = 1.2;
// Both are assumed. They favour the host: a fast core at its peak, and copies from pageable memory.
constexpr double kMultiplyAddsOfACore = 40e9;
constexpr double kCopiedBytesASecond = 8e9;

void tell(const std::string& line) { std::fputs(("kernelc-blas: " + line + '\n').c_str(), stderr); }

bool is_large(const Product& product) {
  return product.multiply_adds() >= kLeastMultiplyAdds && std::min({product.m, product.n, product.k}) >= kLeastSide;
}

bool beats_the_host(Engine& engine, const Product& product) {
  if (engine.device().location().device_type == kDLCPU) return false;
  const std::optional<Prediction> prediction = engine.predict(product);
  if (!prediction) return false;
  cpu_set_t cores{};
  sched_getaffinity(0, sizeof cores, &cores);
  const auto entries = static_cast<double>((product.m + product.n) * product.k + 2 * product.m * product.n);
  const double seconds = prediction->best + entries * product.width * sizeof(double) / kCopiedBytesASecond;
  return kLeastGain * seconds < product.multiply_adds() / (kMultiplyAddsOfACore * CPU_COUNT(&cores));
}

bool beats_cublas(Engine& engine, const Product& product) {
  const std::optional<Prediction> prediction = engine.predict(product);
  return prediction && kLeastGain * prediction->best < prediction->native;
}

template <class... Arguments>
void call_driver(const char* name, Arguments... arguments) {
  static void* const driver = dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD);
  const auto function = driver != nullptr ? reinterpret_cast<int (*)(Arguments...)>(dlsym(driver, name)) : nullptr;
  if (function == nullptr || function(arguments...) != 0)
    throw std::runtime_error("the thread has no CUDA context");
}

// cuBLAS works in this thread's current context, and kernelc only in a device's primary one.
std::string current_gpu() {
  int ordinal = 0;
  void* current = nullptr;
  void* primary = nullptr;
  call_driver("cuCtxGetDevice", &ordinal);
  call_driver("cuCtxGetCurrent", &current);
  // Never released, since making a primary context anew for each call would be slow.
  static std::mutex mutex;
  static std::map<int, void*> primaries;
  const std::scoped_lock lock(mutex);
  if (!primaries.contains(ordinal)) call_driver("cuDevicePrimaryCtxRetain", &primary, ordinal);
  if (current != primaries.try_emplace(ordinal, primary).first->second)
    throw std::runtime_error("the thread's CUDA context is not the device's primary one");
  return fmt::format("cuda:{}", ordinal);
}

class Router {
 public:
  Router() {
    try {
      const Context& context = context_.emplace();
      backend_ = context.setting("backend");
      forced_ = context.setting("fp64") != "auto" || context.setting("accuracy") != "standard";
      counting_ = context.setting("blas_summary") == "true";
    } catch (const std::exception& problem) {
      context_.reset();
      unusable_ = problem.what();
    }
  }

  Outcome on_host(Routine routine, const Product& product, bool can_decline) {
    return attempt(routine, product, can_decline, [&](bool must, bool& changed_c) {
      Engine& engine = engine_for(backend_);
      if (!must && !beats_the_host(engine, product)) return false;
      engine.run(product, changed_c);
      return true;
    });
  }

  Outcome on_stream(Routine routine, const Product& product, void* stream) {
    return attempt(routine, product, true, [&](bool must, bool& changed_c) {
      Engine& engine = engine_for(backend_.starts_with("sim:") ? backend_ : current_gpu());
      // A graph would keep the address of a workspace that a later call may replace.
      if (engine.device().is_capturing(stream)) {
        if (must) throw std::runtime_error("the stream is being captured into a graph");
        return false;
      }
      if (!must && !beats_cublas(engine, product)) return false;
      engine.queue(product, stream, changed_c);
      return true;
    });
  }

  void summarize() {
    if (!counting_) return;
    std::string devices;
    const std::scoped_lock lock(mutex_);
    for (const auto& [backend, engine] : engines_) devices += ", on " + engine.device().name();
    tell(fmt::format("fp64 = {}, accuracy = {}{}", context_->setting("fp64"), context_->setting("accuracy"),
                     devices));
    for (size_t routine = 0; routine < counts_.size(); ++routine) {
      const Counts& counts = counts_[routine];
      if (counts.taken + counts.passed + counts.failed == 0) continue;
      tell(fmt::format("{}: {} taken, {} passed on, {} failed; {:.3g} of {:.3g} multiply-adds taken",
                       kRoutineNames[routine], counts.taken.load(), counts.passed.load(), counts.failed.load(),
                       counts.work_taken.load(), counts.work.load()));
    }
  }

 private:
  struct Counts {
    std::atomic<uint64_t> taken;
    std::atomic<uint64_t> passed;
    std::atomic<uint64_t> failed;
    std::atomic<double> work_taken;
    std::atomic<double> work;
  };

  Engine& engine_for(const std::string& backend) {
    const std::scoped_lock lock(mutex_);
    if (const auto known = engines_.find(backend); known != engines_.end()) return known->second;
    return engines_.try_emplace(backend, *context_, Device(*context_, backend)).first->second;
  }

  template <class Run>
  Outcome attempt(Routine routine, const Product& product, bool can_decline, const Run& run) {
    const bool must = forced_ || !can_decline;
    Outcome outcome = Outcome::kDeclined;
    bool changed_c = false;
    try {
      if (!context_) throw std::runtime_error(unusable_);
      if ((must || is_large(product)) && run(must, changed_c)) outcome = Outcome::kDone;
    } catch (const std::exception& problem) {
      if (changed_c || !can_decline) outcome = Outcome::kFailed;
      complain(routine, outcome, problem.what());
    }
    if (counting_) count(counts_[static_cast<size_t>(routine)], outcome, product.multiply_adds());
    return outcome;
  }

  static void count(Counts& counts, Outcome outcome, double work) {
    ++(outcome == Outcome::kDone ? counts.taken : outcome == Outcome::kDeclined ? counts.passed : counts.failed);
    counts.work += work;
    if (outcome == Outcome::kDone) counts.work_taken += work;
  }

  void complain(Routine routine, Outcome outcome, std::string_view cause) {
    const char* name = kRoutineNames[static_cast<size_t>(routine)];
    const std::string line =
        outcome == Outcome::kFailed
            ? fmt::format("error: {} failed, and its result is not valid: {}", name, cause)
            : fmt::format("warning: {} is passed on, so kernelc's contract doesn't hold for it: {}", name, cause);
    const std::scoped_lock lock(mutex_);
    if (complaints_.insert(line).second) tell(line);
  }

  std::optional<Context> context_;
  std::string unusable_;  // why there is no context
  std::string backend_;
  bool forced_ = false;
  bool counting_ = false;
  std::array<Counts, kRoutineNames.size()> counts_{};
  std::mutex mutex_;
  std::map<std::string, Engine> engines_;
  std::set<std::string> complaints_;
};

// A process that makes no call, such as a shell that inherits LD_PRELOAD, reads and prints nothing.
Router& router() {
  // Never destroyed, since a program may call BLAS while it exits.
  static Router& only = *new Router;
  [[maybe_unused]] static const int summarizes = std::atexit([] { only.summarize(); });
  return only;
}

}  // namespace

Outcome offer_on_host(Routine routine, const Product& product, bool can_decline) noexcept {
  return router().on_host(routine, product, can_decline);
}

Outcome offer_on_stream(Routine routine, const Product& product, void* stream) noexcept {
  return router().on_stream(routine, product, stream);
}

}  // namespace kernelc::blas
