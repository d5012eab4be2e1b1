// Blocks that run together and can reach each other's shared memory. Without clusters, each block is one.
#pragma once

#include <random>

#include "tools/ptxsim/execute/block.hpp"
#include "tools/ptxsim/execute/global_races.hpp"

namespace kernelc::ptxsim {

struct ClusterBarrier {
  Clock arriving;
  Clock completed;
  uint32_t phase = 0;
};

// One object runs many clusters in turn.
class Cluster {
 public:
  // Clusters from `end` on are abandoned.
  Cluster(const Launch& launch, const std::atomic<uint64_t>& end);

  void run(uint64_t number);
  // The same in steps, for clusters that take turns.
  void start(uint64_t number);
  // Runs each warp once. False if none of them did more than wait.
  bool run_round();
  bool is_running() const { return !running_.empty(); }
  void finish();
  [[noreturn]] void fail_deadlock() const { running_.front()->block().fail_deadlock(); }

  ptxsim_counters totals() const;

  std::deque<Block>& blocks() { return blocks_; }
  // For an access by that lane. Faults unless the block is there, and has not exited.
  Block& reach(const Warp& warp, int lane, uint32_t rank);

  // Something happened that could end another warp's wait.
  void note_progress() { progressed_ = true; }
  // A warp was stopped while it still had work to do.
  void note_busy() { busy_ = true; }
  // Runs the end of an asynchronous operation: at once, or when no warp can go on without one.
  void complete_eventually(std::function<void()> completion);
  // Gives 0 if none is left.
  Agent new_stream() { return next_stream_ == kMaxAgents ? 0 : next_stream_++; }

  ClusterBarrier barrier;
  GlobalRaces global_races;

 private:
  bool complete_oldest();

  const Launch& launch_;
  const std::atomic<uint64_t>& end_;
  std::deque<Block> blocks_;
  std::vector<Warp*> running_;
  std::minstd_rand random_;
  std::deque<std::function<void()>> completions_;
  uint64_t busiest_block_instructions_ = 0;
  int next_stream_ = kFirstStream;
  bool progressed_ = false;
  bool busy_ = false;
};

}  // namespace kernelc::ptxsim
