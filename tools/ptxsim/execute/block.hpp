// A thread block: its warps, its shared memory and its barriers. One object runs many blocks in turn.
#pragma once

#include <atomic>
#include <functional>
#include <span>

#include "tools/ptxsim/execute/async_state.hpp"
#include "tools/ptxsim/execute/launch.hpp"
#include "tools/ptxsim/execute/warp.hpp"

namespace kernelc::ptxsim {

struct NamedBarrier {
  Clock clock;
  uint32_t expected_threads = 0;  // 0 for all that have not exited.
  uint32_t arrived_warps = 0;
  uint32_t waiting_warps = 0;  // A mask.
  uint32_t votes = 0;
  uint32_t voters = 0;
};

class Cluster;

class Block {
 public:
  static constexpr uint32_t kNamedBarriers = 16;

  Block(const Launch& launch, Cluster& cluster, uint32_t rank);

  void start(uint64_t number);
  // Checks that nothing is left undone, and returns how many instructions were executed since the start.
  uint64_t finish();
  ptxsim_counters totals() const;

  Cluster& cluster() const { return cluster_; }
  uint32_t rank() const { return rank_; }
  // What its addresses in shared memory have, beyond the offsets that the functions below take.
  uint32_t shared_origin() const { return rank_ << kRankShift; }
  const Launch& launch() const { return launch_; }
  const Program& program() const { return launch_.program; }
  std::deque<Warp>& warps() { return warps_; }
  bool completes_early() const { return launch_.options.completion == PTXSIM_COMPLETE_EARLY; }

  // These three are the cluster's.
  void note_progress();
  void note_busy();
  void complete_eventually(std::function<void()> completion);
  // Begins an operation on the stream, and returns how its accesses are stamped.
  Access issue(Stream& stream, const Warp& warp, uint8_t flags);

  // Another block's warp made or began this access here, so this block must not exit before it.
  void note_visit(const Warp& warp, const Access& access) {
    if (&warp.block() != this) async.visits.insert_or_assign(access.agent, access);
  }

  std::span<std::byte> shared_bytes() { return std::span(shared_).subspan(kSharedBase); }
  // Checks the bounds of a range of shared memory, and returns where it lies.
  std::byte* shared(const Warp& warp, int lane, uint64_t address, uint64_t size) {
    if (address < kSharedBase || address > shared_.size() || size > shared_.size() - address) {
      fail_bounds(warp, lane, address, size);
    }
    return &shared_[address];
  }
  // Checks an access to at most one 16-byte cell for races, and remembers it.
  void record_shared(const Warp& warp, int lane, uint32_t address, uint32_t size, const Access& access,
                     const Clock& known) {
    if (const Access* earlier = history_.record(address, size, access, known)) {
      fail_race(warp, lane, fmt::format("shared memory at offset {}", address - kSharedBase), *earlier, access,
                known);
    }
  }

  std::string describe(uint32_t pc) const;
  [[noreturn]] void fail(CUresult result, const std::string& what) const;
  [[noreturn]] void fail_race(const Warp& warp, int lane, const std::string& where, const Access& earlier,
                              const Access& later, const Clock& known) const;
  [[noreturn]] void fail_deadlock() const;

  std::array<NamedBarrier, kNamedBarriers> barriers;
  Clock exited;  // What the warps that are gone had done.
  Clock fences;  // What has been released by fences and by strong accesses.
  AsyncState async;
  AccessHistory tensor_memory_history;
  ptxsim_counters counters{};
  std::array<uint64_t, kUncounted + 1> executed{};

 private:
  void check_nothing_is_left() const;
  [[noreturn]] void fail_bounds(const Warp& warp, int lane, uint64_t address, uint64_t size) const;

  const Launch& launch_;
  Cluster& cluster_;
  uint32_t rank_;
  Extent position_{};
  std::deque<Warp> warps_;
  std::vector<std::byte> shared_;
  AccessHistory history_;
  uint64_t earlier_instructions_ = 0;
};

}  // namespace kernelc::ptxsim
