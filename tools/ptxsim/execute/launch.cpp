// Hands clusters, in order, to host threads. They share only global memory, whose atomics are the host's.
#include "tools/ptxsim/execute/launch.hpp"

#include <cfenv>
#include <mutex>
#include <system_error>
#include <thread>

#include "tools/ptxsim/execute/cluster.hpp"

namespace kernelc::ptxsim {
namespace {

// The host may have set another rounding mode, or flush-to-zero.
class DefaultFloatEnvironment {
 public:
  DefaultFloatEnvironment() {
    std::fegetenv(&saved_);
    std::fesetenv(FE_DFL_ENV);
  }
  ~DefaultFloatEnvironment() { std::fesetenv(&saved_); }

 private:
  std::fenv_t saved_;
};

class Grid {
 public:
  explicit Grid(const Launch& launch) : launch_(launch), end_(volume(launch.grid_size) / launch.cluster_blocks) {}

  void work() {
    const DefaultFloatEnvironment environment;
    uint64_t number = 0;
    try {
      Cluster cluster(launch_, end_);
      while ((number = next_++) < end_) cluster.run(number);
      count(cluster);
    } catch (...) {
      const std::scoped_lock lock(mutex_);
      if (number < end_) {
        end_ = number;
        fault_ = std::current_exception();
      }
    }
  }

  // The clusters of a cooperative launch take turns on this thread, so that a deadlock among them shows.
  void work_together() {
    // A loop of strong loads that is no poll looks idle too, so the grid gets far longer than a cluster does.
    constexpr int kIdleRoundsOfDeadlock = 1 << 14;
    const DefaultFloatEnvironment environment;
    std::deque<Cluster> clusters;
    std::vector<Cluster*> running;
    for (uint64_t number = 0; number < end_; ++number) {
      running.push_back(&clusters.emplace_back(launch_, end_));
      running.back()->start(number);
    }
    std::minstd_rand random(launch_.options.seed);
    for (int idle_rounds = 0; !running.empty(); ++idle_rounds) {
      if (idle_rounds == kIdleRoundsOfDeadlock) running.front()->fail_deadlock();
      if (launch_.options.seed != 0) std::ranges::shuffle(running, random);
      for (Cluster* cluster : running) {
        if (cluster->run_round()) idle_rounds = 0;
        if (cluster->is_running()) continue;
        cluster->finish();
        count(*cluster);
      }
      std::erase_if(running, [](const Cluster* cluster) { return !cluster->is_running(); });
    }
  }

  ptxsim_counters result() const {
    if (fault_) std::rethrow_exception(fault_);
    return counters_;
  }

 private:
  void count(const Cluster& cluster) {
    const ptxsim_counters totals = cluster.totals();
    const std::scoped_lock lock(mutex_);
    const uint64_t busiest = std::max(counters_.busiest_block_instructions, totals.busiest_block_instructions);
    add_counters(counters_, totals);
    counters_.busiest_block_instructions = busiest;
  }

  const Launch& launch_;
  std::atomic<uint64_t> next_ = 0;
  std::atomic<uint64_t> end_;  // A fault lowers it, which stops all later clusters.
  std::mutex mutex_;
  std::exception_ptr fault_;
  ptxsim_counters counters_{.launches = 1, .blocks = volume(launch_.grid_size)};
};

}  // namespace

void add_counters(ptxsim_counters& total, const ptxsim_counters& part) {
  using Fields = std::array<uint64_t, sizeof(ptxsim_counters) / sizeof(uint64_t)>;
  auto sums = std::bit_cast<Fields>(total);
  std::ranges::transform(sums, std::bit_cast<Fields>(part), sums.begin(), std::plus{});
  total = std::bit_cast<ptxsim_counters>(sums);
}

ptxsim_counters run_grid(const Launch& launch) {
  Grid grid(launch);
  if (launch.cooperative) {
    grid.work_together();
  } else {
    std::vector<std::jthread> others;
    const uint64_t threads = std::min<uint64_t>(launch.options.host_threads, volume(launch.grid_size));
    try {
      for (uint64_t i = 1; i < threads; ++i) others.emplace_back([&] { grid.work(); });
    } catch (const std::system_error&) {  // NOLINT(bugprone-empty-catch)
      // The threads that did start take every block.
    }
    grid.work();
  }
  return grid.result();
}

}  // namespace kernelc::ptxsim
