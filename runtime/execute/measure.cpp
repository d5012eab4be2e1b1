#include "runtime/execute/measure.hpp"

#include <algorithm>
#include <chrono>
#include <map>

#include "runtime/error.hpp"

namespace kernelc::runtime {
namespace {

template <class Sample>
Sample median_of(std::vector<Sample> samples) {
  std::ranges::sort(samples);
  return samples[samples.size() / 2];
}

// A launch is only ever timed within a whole call. Repeating one alone would feed the next wrong data, on which it
// may do other work. The data also decides how often a step runs, so each call counts that anew.
class Timer {
 public:
  Timer(Instance& instance, const kc_call& call, const kc_measure_options& options)
      : instance_(instance), call_(call), options_(options) {}

  // Times each step in the variant `rotation` places after its chosen one. The rotations alternate, so that a
  // drifting clock rate favours none.
  std::vector<Measurement> time_steps() {
    time_call(0);
    size_t rotations = 1;
    for (const Measurement& step : steps_)
      rotations = std::max(rotations, options_.tune != 0 ? step.seconds.size() : 1);
    std::vector<std::vector<Samples>> calls(rotations);
    for (int round = 0; round < options_.repeat; ++round) {
      for (size_t rotation = 0; rotation < rotations; ++rotation) calls[rotation].push_back(time_call(rotation));
    }
    for (size_t rotation = rotations; rotation-- > 0;) {
      for (size_t index = 0; Measurement& step : steps_) {
        std::vector<Sample> samples;
        for (Samples& each : calls[rotation]) samples.push_back(each[index]);
        std::tie(step.seconds[variant_in(step, rotation)], step.count) = median_of(std::move(samples));
        ++index;
      }
    }
    return std::move(steps_);
  }

  // The first two calls schedule and record.
  double time_whole_calls() {
    std::vector<double> samples;
    for (int round = -2; round < options_.repeat; ++round) {
      start_over();
      const double seconds = seconds_of([&] { instance_.launch(call_); });
      if (round >= 0) samples.push_back(seconds);
    }
    return median_of(std::move(samples));
  }

 private:
  using Sample = std::pair<double, int64_t>;  // the seconds and the launches of one step in one call
  using Samples = std::map<size_t, Sample>;

  static size_t variant_in(const Measurement& step, size_t rotation) {
    return (step.choice.chosen + rotation) % step.seconds.size();
  }

  void wait() const { instance_.function().device().synchronize(call_.stream); }

  template <class Work>
  double seconds_of(const Work& work) const {
    wait();
    const auto start = std::chrono::steady_clock::now();
    work();
    wait();
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  }

  void start_over() const {
    wait();
    if (options_.before_call != nullptr) options_.before_call(options_.before_call_user);
  }

  size_t index_of(const ScheduledLaunch& launch) {
    const auto [place, is_new] = indices_.try_emplace({launch.step, Variants::shapes_of(launch)}, steps_.size());
    if (is_new) {
      Measurement& step =
          steps_.emplace_back(Measurement{.first = launch, .choice = instance_.variants().choice_for(launch)});
      step.seconds.assign(std::max<size_t>(step.choice.offered.size(), 1), -1);
    }
    return place->second;
  }

  Samples time_call(size_t rotation) {
    Samples samples;
    start_over();
    instance_.launch_in_parts(call_, [&](ScheduledLaunch launch, const auto& make) {
      const size_t index = index_of(launch);
      const Measurement& step = steps_[index];
      if (!step.choice.offered.empty()) launch.variant = step.choice.offered[variant_in(step, rotation)].id;
      samples[index].first += seconds_of([&] { make(launch); });
      ++samples[index].second;
    });
    return samples;
  }

  Instance& instance_;
  const kc_call& call_;
  const kc_measure_options& options_;
  std::vector<Measurement> steps_;
  std::map<std::pair<const plan::Launch*, Variants::Shapes>, size_t> indices_;
};

}  // namespace

Measurements measure(Instance& instance, const kc_call& call, const kc_measure_options& options) {
  const bool tunes = options.tune != 0;
  const bool is_simulated = instance.function().device().info().is_simulated();
  if (tunes && is_simulated)
    fail(KC_ERROR_UNSUPPORTED, "tuning needs a real device: the simulator says nothing about time");
  // No variant may be timed with its compiling.
  if (tunes) instance.function().modules().compile_all();
  Timer timer(instance, call, options);
  Measurements measured{timer.time_steps()};
  for (Measurement& step : measured.steps) {
    // Where the data decides, a step may not have run in each variant's calls.
    if (!tunes || step.choice.offered.empty() || std::ranges::min(step.seconds) <= 0) continue;
    instance.variants().store_winner(
        step.first, step.choice.offered[std::ranges::min_element(step.seconds) - step.seconds.begin()]);
    step.choice = instance.variants().choice_for(step.first);
  }
  // The next call takes up the winners.
  instance.forget_call();
  if (!is_simulated) measured.seconds = timer.time_whole_calls();
  return measured;
}

}  // namespace kernelc::runtime
