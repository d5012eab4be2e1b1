#include "runtime/execute/measure.hpp"

#include <algorithm>
#include <chrono>

#include "runtime/error.hpp"

namespace kernelc::runtime {
namespace {

// A launch is only ever timed within a whole call. Repeating one alone would feed the next wrong data, on which it
// may do other work.
class Timer {
 public:
  Timer(Instance& instance, const kc_call& call) : instance_(instance), call_(call) {
    instance.launch(call);
    std::vector<std::pair<const plan::Launch*, const VariantChoice*>> seen;
    for (const ScheduledLaunch& launch : instance.launches()) {
      const std::pair key(launch.step, &instance.variants().choice_for(launch));
      const size_t group = std::ranges::find(seen, key) - seen.begin();
      if (group == seen.size()) {
        seen.push_back(key);
        groups_.push_back({.first = launch, .choice = *key.second});
        groups_.back().seconds.assign(std::max<size_t>(key.second->offered.size(), 1), -1);
      }
      ++groups_[group].count;
      group_of_.push_back(group);
    }
  }

  std::vector<Measurement>& groups() { return groups_; }

  // Times each group in the variant `rotation` places after its chosen one. The rotations alternate, so that a
  // drifting clock rate favours none.
  void time_rounds(size_t rotations, int repeat) {
    std::vector samples(rotations, std::vector<std::vector<double>>(groups_.size()));
    for (int round = 0; round < repeat; ++round) {
      for (size_t rotation = 0; rotation < rotations; ++rotation) time_call(rotation, samples[rotation]);
    }
    for (size_t rotation = 0; rotation < rotations; ++rotation) {
      for (size_t group = 0; group < groups_.size(); ++group) {
        std::vector<double>& times = samples[rotation][group];
        std::ranges::sort(times);
        groups_[group].seconds[variant_in(groups_[group], rotation)] = times[times.size() / 2];
      }
    }
  }

 private:
  static size_t variant_in(const Measurement& group, size_t rotation) {
    return (group.choice.chosen + rotation) % group.seconds.size();
  }

  void time_call(size_t rotation, std::vector<std::vector<double>>& samples) {
    const Device& device = instance_.function().device();
    for (std::vector<double>& times : samples) times.push_back(0);
    for (size_t index = 0; index < group_of_.size(); ++index) {
      const Measurement& group = groups_[group_of_[index]];
      ScheduledLaunch launch = instance_.launches()[index];
      if (!group.choice.offered.empty()) launch.variant = group.choice.offered[variant_in(group, rotation)].id;
      device.synchronize(call_.stream);
      const auto start = std::chrono::steady_clock::now();
      instance_.launch_part(launch);
      device.synchronize(call_.stream);
      samples[group_of_[index]].back() +=
          std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
    }
  }

  Instance& instance_;
  const kc_call& call_;
  std::vector<Measurement> groups_;
  std::vector<size_t> group_of_;  // for each launch
};

}  // namespace

std::vector<Measurement> measure(Instance& instance, const kc_call& call, int repeat, bool tune) {
  if (tune && instance.function().device().info().is_simulated()) {
    fail(KC_ERROR_UNSUPPORTED, "tuning needs a real device: the simulator says nothing about time");
  }
  // No variant may be timed with its compiling.
  if (tune) instance.function().modules().compile_all();
  Timer timer(instance, call);
  size_t rotations = 1;
  for (const Measurement& group : timer.groups()) rotations = std::max(rotations, tune ? group.seconds.size() : 1);
  timer.time_rounds(rotations, repeat);
  for (Measurement& group : timer.groups()) {
    if (!tune || group.choice.offered.empty()) continue;
    instance.variants().store_winner(
        group.first, group.choice.offered[std::ranges::min_element(group.seconds) - group.seconds.begin()]);
    group.choice = instance.variants().choice_for(group.first);
  }
  // The next call takes up the winners, and makes a report that the launches above have not added to.
  instance.forget_call();
  return std::move(timer.groups());
}

}  // namespace kernelc::runtime
