#include "bindings/blas/router.hpp"

#include <fmt/format.h>
#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <cfenv>
#include <cstdio>
#include <cstdlib>
#include <set>

#include "bindings/blas/cuda_driver.hpp"
#include "bindings/blas/gains.hpp"
#include "bindings/blas/plain_loops.hpp"
#include "bindings/blas/summary.hpp"

namespace kernelc::blas {
namespace {

void tell(const std::string& line) { std::fputs(("kernelc-blas: " + line + '\n').c_str(), stderr); }

// NumPy warns of the floating-point flags that a routine raises, and a Fortran program may trap on them. Those of
// the cost model, of a guard, or of entries that the result hides say nothing of the caller's problem.
class QuietArithmetic {
 public:
  QuietArithmetic() { std::feholdexcept(&callers_); }
  QuietArithmetic(const QuietArithmetic&) = delete;
  ~QuietArithmetic() { std::fesetenv(&callers_); }

 private:
  std::fenv_t callers_;
};

// Gives why it failed, if it did.
template <class Try>
std::optional<std::string> failure_of(const Try& attempt) {
  const QuietArithmetic quiet;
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
      has_contract = opened.setting("accuracy") == "exact" || !opened.setting("bits").empty();
      is_normwise = !has_contract && opened.setting("accuracy") == "normwise";
      forced = has_contract || opened.setting("fp64") != "auto";
      counting = opened.setting("blas_summary") == "true";
    });
  }

  std::optional<Context> context;
  std::optional<std::string> unusable;  // why there is no context
  std::string backend;
  // One that the real library doesn't meet. It meets the standard one, and so the normwise one.
  bool has_contract = false;
  bool is_normwise = false;
  bool forced = false;
  bool counting = false;
};

class Router {
 public:
  explicit Router(Settings settings) : settings_(std::move(settings)), owes_warning_(settings_.is_normwise) {}

  const Settings& settings() const { return settings_; }

  bool ignores_vectors() const {
    return !settings_.has_contract && !settings_.counting && !settings_.unusable && !owes_warning_;
  }

  Outcome on_host(const char* routine, const Call& call, HostOffer offer) {
    const bool must = !offer.has_real || (offer.is_on_vectors ? settings_.has_contract : settings_.forced);
    if (!must && !settings_.unusable && !may_beat_the_host(call)) return pass_on_by_choice(routine, call);
    Work work{{call}};
    const auto cause = failure_of([&] {
      Engine& engine = engine_for(settings_.backend);
      if (must || beats_the_host(engine, call)) engine.run(work);
    });
    if (cause) return counted(routine, call, recover(routine, call, work, offer.has_real, *cause));
    return work.parts.empty() ? counted(routine, call, Outcome::kDone) : pass_on_by_choice(routine, call);
  }

  Outcome on_stream(const char* routine, const Call& call, void* stream, const AroundCall& around) {
    const bool must = settings_.forced;
    if (!must && !is_large(call) && !settings_.unusable) return pass_on_by_choice(routine, call);
    Work work{{call}};
    const auto cause = failure_of([&] {
      Engine& engine = engine_for(settings_.backend.starts_with("sim:") ? settings_.backend : current_gpu());
      // A graph would keep the address of a workspace that a later call may replace.
      if (engine.device().is_capturing(stream)) {
        if (must || settings_.is_normwise) throw std::runtime_error("the stream is being captured into a graph");
      } else if (must || beats_cublas(engine, call)) {
        const RunCall run = [&](const Call& staged) {
          work.parts = {staged};
          engine.queue(work, stream);
        };
        around ? around(run) : run(call);
      }
    });
    if (cause)
      return counted(routine, call, can_restart(call, work) ? decline(routine, *cause) : fail(routine, *cause));
    return work.parts.empty() ? counted(routine, call, Outcome::kDone) : pass_on_by_choice(routine, call);
  }

  Outcome pass_on(const char* routine, const Call& call, const char* cause) {
    // Its arithmetic may not be the real library's plain FP64, so not even the normwise contract is promised.
    if (settings_.forced || settings_.is_normwise || settings_.unusable)
      warn_of_lost_contract(routine, settings_.unusable.value_or(cause));
    return counted(routine, call, Outcome::kDeclined);
  }

  void summarize() {
    if (!settings_.counting) return;
    std::string devices;
    const std::scoped_lock lock(mutex_);
    for (const auto& [backend, engine] : engines_) devices += ", on " + engine.device().name();
    const std::string bits = settings_.context->setting("bits");
    tell(fmt::format("fp64 = {}, {}{}", settings_.context->setting("fp64"),
                     bits.empty() ? "accuracy = " + settings_.context->setting("accuracy") : "bits = " + bits,
                     devices));
    for (const std::string& line : summary_.lines()) tell(line);
  }

 private:
  static bool can_restart(const Call& call, const Work& work) {
    return !work.has_written || !call.reads_its_output();
  }

  // The real library meets the standard contract, and is the quickest to start. Only the CPU plugin meets others.
  Outcome recover(const char* routine, const Call& call, Work& work, bool has_real, const std::string& cause) {
    const auto can_pass_on = [&] { return has_real && can_restart(call, work); };
    if (can_pass_on() && !settings_.has_contract) return decline(routine, cause);
    if (!failure_of([&] { engine_for("cpu").run(work); })) {
      complain(fmt::format("warning: {} is run by the cpu plugin: {}", routine, cause));
      return Outcome::kDone;
    }
    if (can_pass_on()) return decline(routine, cause);
    complain(
        fmt::format("warning: {} is run by a plain loop, which is slow and meets only the standard contract: {}",
                    routine, cause));
    for (const Call& part : work.parts) run_plainly(part);
    return Outcome::kDone;
  }

  // For a call that kernelc would not speed up. Most calls are such, so only the first is warned of.
  Outcome pass_on_by_choice(const char* routine, const Call& call) {
    if (owes_warning_ && owes_warning_.exchange(false))
      warn_under_normwise(routine, "kernelc would not speed it up. Other such calls get no warning");
    return counted(routine, call, Outcome::kDeclined);
  }

  Outcome decline(const char* routine, std::string_view cause) {
    settings_.is_normwise ? warn_under_normwise(routine, cause) : warn_of_lost_contract(routine, cause);
    return Outcome::kDeclined;
  }

  void warn_under_normwise(const char* routine, std::string_view cause) {
    complain(fmt::format("warning: {} is passed on to the real library, which meets the normwise contract: {}",
                         routine, cause));
  }

  void warn_of_lost_contract(const char* routine, std::string_view cause) {
    complain(
        fmt::format("warning: {} is passed on, so kernelc's contract doesn't hold for it: {}", routine, cause));
  }

  Outcome fail(const char* routine, std::string_view cause) {
    complain(fmt::format("error: {} failed, and its result is not valid: {}", routine, cause));
    return Outcome::kFailed;
  }

  // Causes that differ only in their numbers are one cause.
  void complain(const std::string& line) {
    std::string words = line;
    std::erase_if(words, [](char letter) { return letter == '.' || (letter >= '0' && letter <= '9'); });
    const std::scoped_lock lock(mutex_);
    if (complaints_.insert(words).second) tell(line);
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

  Outcome counted(const char* routine, const Call& call, Outcome outcome) {
    if (!settings_.counting) return outcome;
    const std::scoped_lock lock(mutex_);
    summary_.count(routine, call, outcome);
    return outcome;
  }

  const Settings settings_;
  std::atomic<bool> owes_warning_;  // for the first call that is passed on by choice
  std::mutex mutex_;
  Summary summary_;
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

Outcome offer_on_host(const char* routine, const Call& call, HostOffer offer) noexcept {
  return router().on_host(routine, call, offer);
}

Outcome offer_on_stream(const char* routine, const Call& call, void* stream, const AroundCall& around) noexcept {
  return router().on_stream(routine, call, stream, around);
}

Outcome pass_on(const char* routine, const Call& call, const char* cause) noexcept {
  return router().pass_on(routine, call, cause);
}

bool ignores_vectors() noexcept { return router().ignores_vectors(); }

}  // namespace kernelc::blas
