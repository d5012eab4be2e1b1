#include "bindings/blas/router.hpp"

#include <dlfcn.h>
#include <fmt/format.h>
#include <pthread.h>
#include <sched.h>

#include <algorithm>
#include <atomic>
#include <cstdio>
#include <cstdlib>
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
  static constinit std::atomic<void*> driver = nullptr;
  if (driver == nullptr) driver = dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD);
  const auto function = driver != nullptr ? reinterpret_cast<int (*)(Arguments...)>(dlsym(driver, name)) : nullptr;
  if (function == nullptr || function(arguments...) != 0)
    throw std::runtime_error("the thread has no CUDA context");
}

// Gives why it failed, if it did.
template <class Try>
std::optional<std::string> failure_of(const Try& attempt) {
  try {
    attempt();
    return std::nullopt;
  } catch (const std::exception& problem) {
    return problem.what();
  }
}

struct Settings {
  Settings() {
    unusable = failure_of([&] {
      const Context& opened = context.emplace();
      backend = opened.setting("backend");
      exact = opened.setting("accuracy") == "exact";
      forced = opened.setting("fp64") != "auto" || opened.setting("accuracy") != "standard" ||
               !opened.setting("bits").empty();
      counting = opened.setting("blas_summary") == "true";
    });
  }

  std::optional<Context> context;
  std::optional<std::string> unusable;  // why there is no context
  std::string backend;
  bool exact = false;
  bool forced = false;
  bool counting = false;
};

class Router {
 public:
  explicit Router(Settings settings) : settings_(std::move(settings)) {}

  const Settings& settings() const { return settings_; }

  Outcome on_host(Routine routine, const Product& product, bool can_decline) {
    const bool must = settings_.forced || !can_decline;
    if (!must && !is_large(product) && !settings_.unusable) return counted(routine, product, Outcome::kDeclined);
    Work work{{product}};
    const auto cause = failure_of([&] {
      Engine& engine = engine_for(settings_.backend);
      if (must || beats_the_host(engine, product)) engine.run(work);
    });
    if (cause) return counted(routine, product, recover(routine, product, work, can_decline, *cause));
    return counted(routine, product, work.parts.empty() ? Outcome::kDone : Outcome::kDeclined);
  }

  Outcome on_stream(Routine routine, const Product& product, void* stream) {
    const bool must = settings_.forced;
    if (!must && !is_large(product) && !settings_.unusable) return counted(routine, product, Outcome::kDeclined);
    Work work{{product}};
    const auto cause = failure_of([&] {
      Engine& engine = engine_for(settings_.backend.starts_with("sim:") ? settings_.backend : current_gpu());
      // A graph would keep the address of a workspace that a later call may replace.
      if (engine.device().is_capturing(stream)) {
        if (must) throw std::runtime_error("the stream is being captured into a graph");
      } else if (must || beats_cublas(engine, product)) {
        engine.queue(work, stream);
      }
    });
    if (!cause) return counted(routine, product, work.parts.empty() ? Outcome::kDone : Outcome::kDeclined);
    return counted(routine, product, can_restart(product, work) ? decline(routine, *cause) : fail(routine, *cause));
  }

  Outcome pass_on(Routine routine, const Product& product, const char* cause) {
    if (settings_.forced || settings_.unusable) decline(routine, settings_.unusable.value_or(cause));
    return counted(routine, product, Outcome::kDeclined);
  }

  void summarize() {
    if (!settings_.counting) return;
    std::string devices;
    const std::scoped_lock lock(mutex_);
    for (const auto& [backend, engine] : engines_) devices += ", on " + engine.device().name();
    tell(fmt::format("fp64 = {}, accuracy = {}{}", settings_.context->setting("fp64"),
                     settings_.context->setting("accuracy"), devices));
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

  static bool can_restart(const Product& product, const Work& work) {
    return !work.has_written || !product.reads_c();
  }

  static const char* name_of(Routine routine) { return kRoutineNames[static_cast<size_t>(routine)]; }

  // The real library meets the standard contract, and is the quickest to start. Only the CPU plugin meets `exact`.
  Outcome recover(Routine routine, const Product& product, Work& work, bool has_real, const std::string& cause) {
    const auto can_pass_on = [&] { return has_real && can_restart(product, work); };
    if (can_pass_on() && !settings_.exact) return decline(routine, cause);
    if (!failure_of([&] { engine_for("cpu").run(work); })) {
      complain(fmt::format("warning: {} is run by the cpu plugin: {}", name_of(routine), cause));
      return Outcome::kDone;
    }
    if (can_pass_on()) return decline(routine, cause);
    complain(
        fmt::format("warning: {} is run by a plain loop, which is slow and meets only the standard contract: {}",
                    name_of(routine), cause));
    for (const Product& part : work.parts) multiply_plainly(part);
    return Outcome::kDone;
  }

  Outcome decline(Routine routine, std::string_view cause) {
    complain(fmt::format("warning: {} is passed on, so kernelc's contract doesn't hold for it: {}",
                         name_of(routine), cause));
    return Outcome::kDeclined;
  }

  Outcome fail(Routine routine, std::string_view cause) {
    complain(fmt::format("error: {} failed, and its result is not valid: {}", name_of(routine), cause));
    return Outcome::kFailed;
  }

  void complain(const std::string& line) {
    const std::scoped_lock lock(mutex_);
    if (complaints_.insert(line).second) tell(line);
  }

  Engine& engine_for(const std::string& backend) {
    if (settings_.unusable) throw std::runtime_error(*settings_.unusable);
    const Context& context = *settings_.context;
    const std::scoped_lock lock(mutex_);
    if (const auto known = engines_.find(backend); known != engines_.end()) return known->second;
    return engines_.try_emplace(backend, context, Device(context, backend)).first->second;
  }

  // cuBLAS works in this thread's current context, and kernelc only in a device's primary one.
  std::string current_gpu() {
    int ordinal = 0;
    void* current = nullptr;
    void* primary = nullptr;
    call_driver("cuCtxGetDevice", &ordinal);
    call_driver("cuCtxGetCurrent", &current);
    const std::scoped_lock lock(mutex_);
    if (!primaries_.contains(ordinal)) call_driver("cuDevicePrimaryCtxRetain", &primary, ordinal);
    if (current != primaries_.try_emplace(ordinal, primary).first->second)
      throw std::runtime_error("the thread's CUDA context is not the device's primary one");
    return fmt::format("cuda:{}", ordinal);
  }

  Outcome counted(Routine routine, const Product& product, Outcome outcome) {
    if (!settings_.counting) return outcome;
    Counts& counts = counts_[static_cast<size_t>(routine)];
    ++(outcome == Outcome::kDone ? counts.taken : outcome == Outcome::kDeclined ? counts.passed : counts.failed);
    counts.work += product.multiply_adds();
    if (outcome == Outcome::kDone) counts.work_taken += product.multiply_adds();
    return outcome;
  }

  const Settings settings_;
  std::array<Counts, kRoutineNames.size()> counts_{};
  std::mutex mutex_;
  std::map<std::string, Engine> engines_;
  // Never released, since making a primary context anew for each call would be slow.
  std::map<int, void*> primaries_;
  std::set<std::string> complaints_;
};

// Never destroyed, since a program may call BLAS while it exits.
constinit std::atomic<Router*> present_router = nullptr;

// A child can use neither its parent's GPU nor locks that other threads held, so it keeps only the settings.
void replace_router_in_child() {
  if (const Router* inherited = present_router) present_router = new Router(inherited->settings());
}

[[maybe_unused]] const int kFollowsForks = pthread_atfork(nullptr, nullptr, replace_router_in_child);

// A process that makes no call, such as a shell that inherits LD_PRELOAD, reads and prints nothing. Threads race to
// make it, since a fork could leave a lock held.
Router& router() {
  if (Router* known = present_router) return *known;
  auto made = std::make_unique<Router>(Settings());
  if (Router* known = nullptr; !present_router.compare_exchange_strong(known, made.get())) return *known;
  std::atexit([] { router().summarize(); });
  return *made.release();
}

}  // namespace

Outcome offer_on_host(Routine routine, const Product& product, bool can_decline) noexcept {
  return router().on_host(routine, product, can_decline);
}

Outcome offer_on_stream(Routine routine, const Product& product, void* stream) noexcept {
  return router().on_stream(routine, product, stream);
}

Outcome pass_on(Routine routine, const Product& product, const char* cause) noexcept {
  return router().pass_on(routine, product, cause);
}

}  // namespace kernelc::blas
