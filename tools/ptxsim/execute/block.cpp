// Starts and ends a block, and words the reports.
#include "tools/ptxsim/execute/block.hpp"

#include <numeric>

#include "tools/ptxsim/execute/cluster.hpp"

namespace kernelc::ptxsim {
namespace {

const char* verb(const Access& access) { return access.flags & Access::kWrite ? "write" : "read"; }

}  // namespace

Block::Block(const Launch& launch, Cluster& cluster, uint32_t rank)
    : launch_(launch),
      cluster_(cluster),
      rank_(rank),
      shared_(kSharedBase + launch.program.static_shared_bytes + launch.dynamic_shared_bytes) {
  for (uint64_t thread = 0; thread < volume(launch.block_size); thread += kLanes) {
    warps_.emplace_back(*this, thread / kLanes);
  }
}

void Block::start(uint64_t number) {
  position_ = coordinates(number, launch_.grid_size);
  std::ranges::fill(shared_, std::byte{kPoison});
  history_.reset(shared_.size());
  barriers.fill({});
  exited = fences = {};
  async = {};
  for (Warp& warp : warps_) {
    warp.start({.block_size = launch_.block_size,
                .block = position_,
                .grid_size = launch_.grid_size,
                .block_number = static_cast<uint32_t>(number),
                .dynamic_shared_bytes = launch_.dynamic_shared_bytes,
                .cluster_size = {launch_.cluster_blocks, 1, 1}});
  }
}

uint64_t Block::finish() {
  check_nothing_is_left();
  const uint64_t all = std::reduce(executed.begin(), executed.begin() + PTXSIM_INSTRUCTION_CLASSES);
  return all - std::exchange(earlier_instructions_, all);
}

void Block::note_progress() { cluster_.note_progress(); }
void Block::note_busy() { cluster_.note_busy(); }
void Block::complete_eventually(std::function<void()> completion) {
  cluster_.complete_eventually(std::move(completion));
}

Access Block::issue(Stream& stream, const Warp& warp, uint8_t flags) {
  if (stream.agent == 0) stream.agent = cluster_.new_stream();
  if (stream.agent == 0) fail(CUDA_ERROR_NOT_SUPPORTED, "too many streams of asynchronous work to track");
  stream.last_pc = warp.pc();
  return {++stream.issued, 0, warp.pc(), stream.agent, flags};
}

// The next block is given this one's shared and tensor memory as soon as it exits.
void Block::check_nothing_is_left() const {
  const auto check = [&](const Stream& stream) {
    if (stream.issued <= exited[stream.agent]) return;
    fail(CUDA_ERROR_LAUNCH_FAILED,
         "the block exits without waiting for a bulk copy\n  made at " + describe(stream.last_pc));
  };
  for (const auto& [address, barrier] : async.mbarriers) check(barrier.copies);
  for (const auto& [thread, stores] : async.stores) check(stores.stream);
  for (const auto& [agent, visit] : async.visits) {
    if (visit.time <= exited[agent]) continue;
    fail(CUDA_ERROR_LAUNCH_FAILED,
         "the block exits without waiting for another block's access to it\n  made at " + describe(visit.pc));
  }
  if (!async.tensor_memory.calls[AllocatorCall::kGiveUpPermit].empty())
    fail(CUDA_ERROR_LAUNCH_FAILED, "only one block of a pair gives up its permit to allocate tensor memory");
  if (!async.tensor_memory.allocations.empty())
    fail(CUDA_ERROR_LAUNCH_FAILED, "the block exits without freeing its tensor memory");
}

ptxsim_counters Block::totals() const {
  ptxsim_counters totals = counters;
  std::copy_n(executed.begin(), PTXSIM_INSTRUCTION_CLASSES, totals.instructions);
  return totals;
}

std::string Block::describe(uint32_t pc) const {
  return ptxsim::describe(program().origins[pc].location, *program().module);
}

void Block::fail(CUresult result, const std::string& what) const {
  throw Fault(result, fmt::format("{}\n  in block ({}, {}, {}) of kernel {}", what, position_[0], position_[1],
                                  position_[2], program().kernel->name));
}

void Block::fail_bounds(const Warp& warp, int lane, uint64_t address, uint64_t size) const {
  const uint32_t rank = static_cast<uint32_t>(address + shared_origin()) >> kRankShift;
  if (rank != rank_ && rank < launch_.cluster_blocks) {
    warp.fail(CUDA_ERROR_ILLEGAL_ADDRESS, lane,
              fmt::format("the address is in the shared memory of the cluster's block {}, which only mbarrier "
                          "arrivals and bulk copies reach here",
                          rank));
  }
  warp.fail(CUDA_ERROR_ILLEGAL_ADDRESS, lane,
            fmt::format("out of bounds: {} bytes at offset {} of {} bytes of shared memory", size,
                        static_cast<int64_t>(address - kSharedBase), shared_.size() - kSharedBase));
}

void Block::fail_race(const Warp& warp, int lane, const std::string& where, const Access& earlier,
                      const Access& later, const Clock& known) const {
  const bool only_unfenced = earlier.time <= known[earlier.agent];
  std::string author = "an asynchronous operation that is not known to have finished";
  if (earlier.agent < kMaxWarps && earlier.time != Access::kInFlight) {
    author = fmt::format("warp {}", earlier.agent % warps_.size());
    if (launch_.cluster_blocks > 1)
      author += fmt::format(" of the cluster's block {}", earlier.agent / warps_.size());
    if (earlier.lanes != 0) author += fmt::format(", lane {}", first_lane(earlier.lanes));
  }
  warp.fail(CUDA_ERROR_LAUNCH_FAILED, lane,
            fmt::format("{} on {}: this {} is not ordered after the {} by {}\n  made at {}",
                        only_unfenced ? "missing fence.proxy.async" : "race", where, verb(later), verb(earlier),
                        author, describe(earlier.pc)));
}

void Block::fail_deadlock() const {
  std::string places;
  for (const Warp& warp : warps_) places += warp.whereabouts();
  for (const auto& [address, barrier] : async.mbarriers) {
    places +=
        fmt::format("\n  mbarrier at offset {}: phase {} lacks {} of {} arrivals and {} bytes",
                    address - kSharedBase, barrier.phase, barrier.pending, barrier.expected, barrier.pending_bytes);
  }
  fail(CUDA_ERROR_LAUNCH_TIMEOUT, "deadlock: every warp waits" + places);
}

}  // namespace kernelc::ptxsim
