#include "runtime/api/fork_barrier.hpp"

#include <pthread.h>

#include <atomic>
#include <chrono>
#include <thread>
#include <utility>

namespace kernelc::runtime {
namespace {

// The barrier uses atomic counts and no mutex, since a fork would copy a held mutex into the child.
std::atomic<int> holding_threads;
std::atomic<int> pending_forks;
thread_local int own_holds = 0;

void wait_for_zero(const std::atomic<int>& count) {
  while (count != 0) std::this_thread::sleep_for(std::chrono::microseconds(100));
}

void start_holding() {
  for (++holding_threads; pending_forks != 0; ++holding_threads) {
    --holding_threads;
    wait_for_zero(pending_forks);
  }
}

// A plugin may fork while its thread holds others off, to run a compiler.
void before_fork() {
  ++pending_forks;
  if (own_holds > 0) --holding_threads;
  wait_for_zero(holding_threads);
}

void after_fork_in_parent() {
  --pending_forks;
  if (own_holds > 0) start_holding();
}

void after_fork_in_child() {
  pending_forks = 0;
  holding_threads = own_holds > 0 ? 1 : 0;
}

[[maybe_unused]] const int kWatchesForks = pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child);

}  // namespace

void hold_off_forks() noexcept {
  if (own_holds++ == 0) start_holding();
}

void allow_forks() noexcept {
  if (--own_holds == 0) --holding_threads;
}

ForksAllowed::ForksAllowed() : holds_(std::exchange(own_holds, 0)) {
  if (holds_ > 0) --holding_threads;
}

ForksAllowed::~ForksAllowed() {
  if (holds_ > 0) start_holding();
  own_holds = holds_;
}

}  // namespace kernelc::runtime
