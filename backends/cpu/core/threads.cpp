// GNU's OpenMP ends the process if a thread doesn't start, and hangs in the child of a fork. So launches run on a
// pool of the plugin's own. The exception is a host that uses OpenMP itself, as PyTorch does: its threads spin
// between its ops, and a second pool would have to fight them for the cores.
#include "backends/cpu/core/threads.hpp"

#include <fmt/format.h>
#include <omp.h>
#include <unistd.h>

#include <algorithm>
#include <cctype>
#include <chrono>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <memory>
#include <new>
#include <sstream>
#include <utility>

namespace kernelc::cpu {
namespace {

// The process in which OpenMP's threads can exist, or 0. A fork may have come before the plugin was loaded.
pid_t find_unforked_process() {
  constexpr int kFieldsBeforeFlags = 6;
  constexpr unsigned kForkedWithoutExec = 0x40;
  std::string line;
  std::getline(std::ifstream("/proc/self/stat"), line, '\0');
  std::istringstream fields(line.substr(line.rfind(')') + 1));
  for (int skipped = 0; skipped < kFieldsBeforeFlags; ++skipped) fields >> line;
  unsigned flags = 0;
  fields >> flags;
  return (flags & kForkedWithoutExec) != 0 ? 0 : getpid();
}

const pid_t kUnforkedProcess = find_unforked_process();

// 0 for the system's default. A size with no unit is in KiB.
size_t openmp_stack_bytes() {
  for (const char* variable : {"OMP_STACKSIZE", "GOMP_STACKSIZE"}) {
    if (std::getenv(variable) == nullptr) continue;
    size_t size = 0;
    char unit = 'K';
    std::istringstream(std::getenv(variable)) >> size >> unit;
    const size_t power = std::string_view("BKMG").find(static_cast<char>(std::toupper(unit)));
    if (power != std::string_view::npos) return size << 10 * power;
  }
  return 0;
}

int openmp_team_size() { return std::min(omp_get_max_threads(), omp_get_thread_limit()); }

// The threads that help one calling thread.
class Helpers {
 public:
  // They end with the calling thread. A thread_local object would end at exit too, when a host may still call.
  static Helpers& of_this_thread() {
    auto* helpers = static_cast<Helpers*>(pthread_getspecific(kKey));
    // A fork copies no workers, so those of the parent are forgotten.
    if (helpers == nullptr || helpers->process_ != getpid()) pthread_setspecific(kKey, helpers = new Helpers);
    return *helpers;
  }

  void run(const Machine& machine, int threads, ThreadWork work) {
    if (is_running_) return work(0);
    const bool shares = machine.host_uses_openmp && can_share_openmp(threads);
    if (!shares && pool_.size() < threads - 1) grow(machine, threads - 1);
    is_running_ = true;
    if (shares) {
      run_on_openmp(threads, work);
    } else {
      pool_.run(std::min(threads - 1, pool_.size()), work);
    }
    is_running_ = false;
  }

 private:
  using Clock = std::chrono::steady_clock;
  using Count = std::shared_ptr<std::atomic<int>>;

  // Counts one of OpenMP's threads for as long as it lives. OpenMP ends those that a smaller team leaves out.
  class Presence {
   public:
    // Null if memory is short. A thread_local object would register its destructor under the loader's lock, which
    // the calling thread has if it is opening a library.
    static Presence* of_this_thread() {
      auto* presence = static_cast<Presence*>(pthread_getspecific(kPresenceKey));
      if (presence == nullptr) pthread_setspecific(kPresenceKey, presence = new (std::nothrow) Presence);
      return presence;
    }

    ~Presence() { count_in(nullptr); }
    void count_in(const Count& count) {
      if (count == count_) return;
      if (count_ != nullptr) --*count_;
      count_ = count;
      if (count_ != nullptr) ++*count_;
    }

   private:
    Count count_;
  };

  // Kernels need far less, and the system's default follows `ulimit -s`, which may be huge.
  static constexpr size_t kStackBytes = size_t{4} << 20;
  static const pthread_key_t kKey;
  static const pthread_key_t kPresenceKey;

  static pthread_key_t make_key(void (*destroy)(void*)) {
    pthread_key_t key{};
    pthread_key_create(&key, destroy);
    return key;
  }

  // OpenMP may have to start threads only just after more than that many have started here.
  bool can_share_openmp(int threads) {
    constexpr int kSpareThreads = 16;
    if (process_ != kUnforkedProcess || threads > openmp_team_size() || omp_get_level() > 0 ||
        omp_get_dynamic() != 0)
      return false;
    const int missing = openmp_team_size() - 1 - *openmp_threads_;
    if (missing <= 0) return true;
    is_short_of_threads_ =
        is_short_of_threads_ || ThreadPool(openmp_stack_bytes()).grow(missing + kSpareThreads) != 0;
    return !is_short_of_threads_;
  }

  // The team has the host's own size, so that OpenMP neither ends threads nor starts them again.
  void run_on_openmp(int threads, ThreadWork work) const {
#pragma omp parallel
    {
      const int thread = omp_get_thread_num();
      if (Presence* presence = thread > 0 ? Presence::of_this_thread() : nullptr)
        presence->count_in(openmp_threads_);
      if (thread < threads) work(thread);
    }
  }

  void grow(const Machine& machine, int workers) {
    constexpr std::chrono::seconds kBetweenTries{1};
    if (Clock::now() < next_try_) return;
    const int error = pool_.grow(workers);
    if (error == 0) return;
    // The host may need threads and address space too, so half are given back.
    const int kept = (pool_.size() + 1) / 2;
    pool_.clear();
    pool_.grow(kept);
    next_try_ = Clock::now() + kBetweenTries;
    static std::atomic_flag has_warned;
    if (machine.host == nullptr || has_warned.test_and_set()) return;
    const std::string warning = fmt::format("a thread can't be started ({}), so the cpu plugin uses {} of {}",
                                            std::strerror(error), pool_.size() + 1, workers + 1);
    machine.host->log(machine.host->self, KC_PLUGIN_LOG_WARNING, warning.c_str());
  }

  ThreadPool pool_{kStackBytes};
  pid_t process_ = getpid();
  bool is_running_ = false;
  bool is_short_of_threads_ = false;
  Clock::time_point next_try_;
  Count openmp_threads_ = std::make_shared<std::atomic<int>>(0);
};

const pthread_key_t Helpers::kKey = make_key([](void* helpers) {
  if (static_cast<Helpers*>(helpers)->process_ == getpid()) delete static_cast<Helpers*>(helpers);
});
const pthread_key_t Helpers::kPresenceKey =
    make_key([](void* presence) { delete static_cast<Presence*>(presence); });

}  // namespace

int allowed_threads(const Machine& machine) {
  // The host's parallel region has taken the cores already.
  if (omp_get_active_level() >= omp_get_max_active_levels()) return 1;
  if (!machine.follows_host) return machine.threads;
  const kc_host* host = machine.host;
  const bool has_limit = host != nullptr && host->size > offsetof(kc_host, thread_limit);
  const int limit = has_limit ? host->thread_limit(host->self) : 0;
  return limit > 0 ? std::min(limit, openmp_team_size()) : openmp_team_size();
}

void run_on_threads(const Machine& machine, int threads, ThreadWork work) {
  Helpers::of_this_thread().run(machine, threads, work);
}

}  // namespace kernelc::cpu
