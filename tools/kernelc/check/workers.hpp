// The threads that a check runs on, and how far they are.
#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <functional>
#include <future>
#include <system_error>
#include <vector>

namespace kernelc::check {

class Workers {
 public:
  explicit Workers(int threads) : threads_(threads) {}

  // Calls the task once for each index below the count. A task's exception comes out here.
  void for_each(int64_t count, const std::function<void(int64_t)>& task) {
    std::atomic<int64_t> next = 0;
    const auto work = [&] {
      for (int64_t index = next++; index < count; index = next++) {
        task(index);
        progress_ = static_cast<double>(index + 1) / count;
      }
    };
    std::vector<std::future<void>> others;
    try {
      while (std::ssize(others) + 1 < std::min<int64_t>(threads_, count))
        others.push_back(std::async(std::launch::async, work));
    } catch (const std::system_error&) {
      // The threads that did start take all the tasks. Later rounds leave room for what those allocate.
      threads_ = static_cast<int>(others.size() / 2 + 1);
    }
    work();
    for (std::future<void>& other : others) other.get();
  }

  // Of the latest for_each. Any thread may ask.
  double progress() const { return progress_; }

 private:
  int threads_;
  std::atomic<double> progress_ = 0;
};

}  // namespace kernelc::check
