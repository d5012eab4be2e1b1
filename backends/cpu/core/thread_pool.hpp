// Worker threads that help one calling thread. Unlike OpenMP's, they may fail to start.
#pragma once

#include <pthread.h>

#include <atomic>
#include <chrono>
#include <cstddef>
#include <vector>

namespace kernelc::cpu {

// A borrowed function of a thread's number. It must not throw.
class ThreadWork {
 public:
  ThreadWork() = default;
  template <class Work>
  explicit ThreadWork(const Work* work)
      : work_(work), call_([](const void* erased, int thread) { (*static_cast<const Work*>(erased))(thread); }) {}

  void operator()(int thread) const noexcept { call_(work_, thread); }

 private:
  const void* work_ = nullptr;
  void (*call_)(const void*, int) = nullptr;
};

class ThreadPool {
 public:
  // 0 stands for the system's default size.
  explicit ThreadPool(size_t stack_bytes) : stack_bytes_(stack_bytes) {}
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;
  ~ThreadPool() { clear(); }

  int size() const { return static_cast<int>(workers_.size()); }
  // Starts workers until there are that many. Gives 0, or the error number of the one that didn't start.
  int grow(int workers);
  void clear();

  // Calls work(0) on this thread, and offers the numbers from 1 to `helpers` to the workers. A number that nobody
  // has taken when work(0) returns is dropped, so that a worker which is slow to wake delays nothing.
  void run(int helpers, ThreadWork work);

 private:
  // A count that threads can sleep on.
  class Counter {
   public:
    std::atomic<int> value = 0;

    template <class Ready>
    void wait_until(const Ready& is_ready, bool spins, std::chrono::microseconds yields_after);
    void wake(int threads);

   private:
    std::atomic<int> sleepers_ = 0;
  };

  static constexpr size_t kCacheLineBytes = 64;

  void serve();

  alignas(kCacheLineBytes) Counter on_offer_;
  ThreadWork work_;
  std::atomic<bool> is_ending_ = false;
  std::atomic<bool> spins_ = false;
  alignas(kCacheLineBytes) Counter unfinished_;
  size_t stack_bytes_;
  std::vector<pthread_t> workers_;
};

}  // namespace kernelc::cpu
