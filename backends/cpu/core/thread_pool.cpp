#include "backends/cpu/core/thread_pool.hpp"

#include <linux/futex.h>
#include <omp.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <climits>

namespace kernelc::cpu {
namespace {

// It spans the gap between two steps, or two calls from Python, and soon leaves the cores to other libraries.
constexpr std::chrono::microseconds kSpinTime{500};

// The system may have put two of the threads on one core, so one that spins offers its core to others. The caller
// waits a little first: getting the core back from another process could take longer than the launch.
constexpr std::chrono::microseconds kCallersPatience{50};

void pause_core() {
#ifdef __x86_64__
  __builtin_ia32_pause();
#endif
}

// Under OMP_PROC_BIND the caller is bound to one place, which its workers would otherwise inherit.
void bind_to_place(pthread_t worker, int number) {
  if (omp_get_proc_bind() == omp_proc_bind_false || omp_get_num_places() == 0) return;
  const int place = (std::max(omp_get_place_num(), 0) + number) % omp_get_num_places();
  std::vector<int> processors(omp_get_place_num_procs(place));
  omp_get_place_proc_ids(place, processors.data());
  cpu_set_t allowed{};
  for (const int processor : processors) CPU_SET(processor, &allowed);
  pthread_setaffinity_np(worker, sizeof allowed, &allowed);
}

}  // namespace

template <class Ready>
void ThreadPool::Counter::wait_until(const Ready& is_ready, bool spins, std::chrono::microseconds yields_after) {
  constexpr int kLooksAtOnce = 32;
  using Clock = std::chrono::steady_clock;
  const Clock::time_point start = Clock::now();
  for (Clock::duration waited{}; spins && waited < kSpinTime; waited = Clock::now() - start) {
    for (int look = 0; look < kLooksAtOnce; ++look, pause_core()) {
      if (is_ready(value)) return;
    }
    if (waited >= yields_after) sched_yield();
  }
  // std::atomic's own wait can't wake a given number of threads.
  ++sleepers_;
  for (int seen = value; !is_ready(seen); seen = value)
    syscall(SYS_futex, &value, FUTEX_WAIT_PRIVATE, seen, nullptr);
  --sleepers_;
}

void ThreadPool::Counter::wake(int threads) {
  if (sleepers_ > 0) syscall(SYS_futex, &value, FUTEX_WAKE_PRIVATE, threads);
}

int ThreadPool::grow(int workers) {
  workers_.reserve(workers);
  // A thread that spins on a crowded core holds up the one that it waits for.
  spins_ = workers < omp_get_num_procs();
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  if (stack_bytes_ != 0) pthread_attr_setstacksize(&attributes, stack_bytes_);
  const auto start = [](void* pool) -> void* {
    static_cast<ThreadPool*>(pool)->serve();
    return nullptr;
  };
  int error = 0;
  for (pthread_t worker{}; size() < workers && (error = pthread_create(&worker, &attributes, start, this)) == 0;) {
    workers_.push_back(worker);
    bind_to_place(worker, size());
  }
  pthread_attr_destroy(&attributes);
  return error;
}

void ThreadPool::clear() {
  is_ending_ = true;
  on_offer_.value = INT_MAX;
  on_offer_.wake(INT_MAX);
  for (const pthread_t worker : workers_) pthread_join(worker, nullptr);
  workers_.clear();
  on_offer_.value = 0;
  is_ending_ = false;
}

void ThreadPool::run(int helpers, ThreadWork work) {
  work_ = work;
  unfinished_.value = helpers;
  on_offer_.value = helpers;
  on_offer_.wake(helpers);
  work(0);
  unfinished_.value -= std::max(on_offer_.value.exchange(0), 0);
  unfinished_.wait_until([](int unfinished) { return unfinished == 0; }, spins_, kCallersPatience);
}

void ThreadPool::serve() {
  for (;;) {
    on_offer_.wait_until([](int on_offer) { return on_offer > 0; }, spins_, {});
    // Workers that come too late take the count below 0.
    const int number = on_offer_.value--;
    if (is_ending_) return;
    if (number <= 0) continue;
    work_(number);
    if (--unfinished_.value == 0) unfinished_.wake(1);
  }
}

}  // namespace kernelc::cpu
