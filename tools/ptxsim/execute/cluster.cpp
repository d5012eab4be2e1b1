// Schedules the warps of a cluster's blocks, and finds deadlocks.
#include "tools/ptxsim/execute/cluster.hpp"

namespace kernelc::ptxsim {
namespace {

// Loop iterations before a warp must let others run, in order and when shuffled.
constexpr uint32_t kLongSlice = 1 << 14;
constexpr uint32_t kShortSlice = 256;
// A poll may time out, so a few rounds in which every poll fails are not yet a deadlock.
constexpr int kIdleRoundsOfDeadlock = 256;

}  // namespace

Cluster::Cluster(const Launch& launch, const std::atomic<uint64_t>& end)
    : global_races(launch), launch_(launch), end_(end), random_(launch.options.seed) {
  for (uint32_t rank = 0; rank < launch.cluster_blocks; ++rank) blocks_.emplace_back(launch, *this, rank);
}

void Cluster::run(uint64_t number) {
  start(number);
  for (int idle_rounds = 0; is_running();) {
    if (number >= end_) return;
    idle_rounds = run_round() ? 0 : idle_rounds + 1;
    if (idle_rounds == kIdleRoundsOfDeadlock) fail_deadlock();
  }
  finish();
}

void Cluster::start(uint64_t number) {
  barrier = {};
  global_races.start(number);
  next_stream_ = kFirstStream;
  running_.clear();
  for (Block& block : blocks_) {
    block.start(number * blocks_.size() + block.rank());
    for (Warp& warp : block.warps()) running_.push_back(&warp);
  }
  random_.seed(launch_.options.seed * 0x9e3779b97f4a7c15 + number);
}

bool Cluster::run_round() {
  const bool shuffled = launch_.options.seed != 0;
  progressed_ = busy_ = false;
  if (shuffled) std::ranges::shuffle(running_, random_);
  for (Warp* warp : running_) warp->run(shuffled ? 1 + random_() % kShortSlice : kLongSlice);
  std::erase_if(running_, [](const Warp* warp) { return warp->live() == 0; });
  return progressed_ || complete_oldest() || busy_;
}

void Cluster::finish() {
  while (!completions_.empty()) complete_oldest();
  for (Block& block : blocks_) busiest_block_instructions_ = std::max(busiest_block_instructions_, block.finish());
}

ptxsim_counters Cluster::totals() const {
  ptxsim_counters totals{.busiest_block_instructions = busiest_block_instructions_};
  for (const Block& block : blocks_) add_counters(totals, block.totals());
  return totals;
}

Block& Cluster::reach(const Warp& warp, int lane, uint32_t rank) {
  if (rank >= blocks_.size()) {
    warp.fail(CUDA_ERROR_ILLEGAL_ADDRESS, lane,
              fmt::format("there is no block {} in a cluster of {}", rank, blocks_.size()));
  }
  if (std::ranges::none_of(blocks_[rank].warps(), &Warp::live))
    warp.fail(CUDA_ERROR_LAUNCH_FAILED, lane, fmt::format("block {} of the cluster has exited", rank));
  return blocks_[rank];
}

void Cluster::complete_eventually(std::function<void()> completion) {
  completions_.push_back(std::move(completion));
  if (launch_.options.completion == PTXSIM_COMPLETE_EARLY) complete_oldest();
}

bool Cluster::complete_oldest() {
  if (completions_.empty()) return false;
  completions_.front()();
  completions_.pop_front();
  return true;
}

}  // namespace kernelc::ptxsim
