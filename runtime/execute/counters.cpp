#include "runtime/execute/counters.hpp"

#include <algorithm>
#include <sstream>

#include "plan/bad_index.hpp"
#include "runtime/api/types.hpp"
#include "runtime/error.hpp"

namespace kernelc::runtime {
namespace {

void require_none(uint64_t counter, const std::string& meaning, const plan::Launch& step) {
  if (counter == 0 || meaning.empty()) return;
  const uint64_t line = ~counter >> plan::kPlaceBits;
  std::istringstream lines(meaning);
  std::string message;
  for (uint64_t i = 0; i <= line; ++i) {
    if (!std::getline(lines, message)) return;
  }
  // Another launch that shares the counter has the message.
  if (message.empty()) return;
  message = filled_in(message, "{place}", static_cast<int64_t>(~counter - (line << plan::kPlaceBits)));
  fail(KC_ERROR_INVALID_VALUE, "{}", line == 0 ? step.location + ": " + message : message);
}

}  // namespace

CounterSets::CounterSets(const Function& function)
    : device_(function.device()),
      count_(function.body().counter_sets),
      memory_(device_.allocate_owned(count_ * sizeof(Counters), "for counters")) {}

uint64_t* CounterSets::on_device(const plan::Launch& step) const {
  return step.counters ? static_cast<Counters*>(memory_.get())[*step.counters].data() : nullptr;
}

void CounterSets::zero_all(void* stream) const { device_.zero(memory_.get(), count_ * sizeof(Counters), stream); }

void CounterSets::zero(const plan::Launch& step, void* stream) const {
  if (step.counters) device_.zero(on_device(step), sizeof(Counters), stream);
}

std::vector<Counters> CounterSets::read(void* stream) const {
  std::vector<Counters> sets(count_);
  device_.copy(sets.data(), memory_.get(), count_ * sizeof(Counters), KC_COPY_TO_HOST, stream);
  return sets;
}

void CounterSets::require_no_fault(std::span<const ScheduledLaunch> launches, void* stream) const {
  std::vector<Counters> sets;
  for (const ScheduledLaunch& launch : launches) {
    const plan::Launch& step = *launch.step;
    if (!step.counters || (step.bad_index.empty() && step.bad_offset.empty())) continue;
    if (sets.empty()) sets = read(stream);
    require_none(sets[*step.counters][KC_COUNTER_BAD_OFFSET], step.bad_offset, step);
    require_none(sets[*step.counters][KC_COUNTER_BAD_INDEX], step.bad_index, step);
  }
}

}  // namespace kernelc::runtime
