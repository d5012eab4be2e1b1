// The counters that kernels keep in device memory, and the faults in the data that they tell of.
#pragma once

#include <array>
#include <memory>
#include <vector>

#include "runtime/schedule/scheduler.hpp"

namespace kernelc::runtime {

using Counters = std::array<uint64_t, KC_COUNTER_COUNT>;

// Holds as many sets of counters as the function's plan numbers.
class CounterSets {
 public:
  explicit CounterSets(const Function& function);

  // Null for a launch that counts nothing.
  uint64_t* on_device(const plan::Launch& step) const;
  void zero_all(void* stream) const;
  void zero(const plan::Launch& step, void* stream) const;

  // These two wait for the stream.
  std::vector<Counters> read(void* stream) const;
  // Throws KC_ERROR_INVALID_VALUE for the first of the launches that met a bad index or offset.
  void require_no_fault(std::span<const ScheduledLaunch> launches, void* stream) const;

 private:
  const Device& device_;
  size_t count_;
  std::shared_ptr<void> memory_;
};

}  // namespace kernelc::runtime
