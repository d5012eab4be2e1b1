// Happens-before checking with vector clocks.
//
// An agent is a warp or a stream of asynchronous work. Warps synchronise as wholes; within a warp, two lanes are
// ordered once the warp has taken part in any synchronisation.
#pragma once

#include <algorithm>
#include <vector>

#include "tools/ptxsim/decode/program.hpp"

namespace kernelc::ptxsim {

using Agent = uint8_t;
inline constexpr int kMaxWarps = 32;
inline constexpr int kMaxAgents = 256;
// A cluster's warp w is agent w. Entry kFenced + w is its time as far as a proxy fence has covered.
inline constexpr int kFenced = kMaxWarps;
// The earlier launches, whose time is 1 once a griddepcontrol.wait is over. Streams follow.
inline constexpr int kPriorGrids = 2 * kMaxWarps;
inline constexpr int kFirstStream = kPriorGrids + 1;

// For each agent, the time up to which its accesses are known to be done.
struct Clock : std::array<uint32_t, kMaxAgents> {
  Clock() : array{} {}
  void join(const Clock& other) {
    for (int i = 0; i < kMaxAgents; ++i) (*this)[i] = std::max((*this)[i], other[i]);
  }
};

struct Access {
  enum Flags : uint8_t {
    kRead = 0,
    kWrite = 1,
    kStrong = 2,      // Atomic or volatile: two of these do not race.
    kAsyncProxy = 4,  // Made by the TMA unit or a tensor core.
    kSameValue = 8,   // A write that changes nothing, and so agrees with other writes.
    kLanding = 16,    // The end of a cp.async, which was checked when it began.
    // Triton has no proxy fence after the writes of cp.async and tcgen05.alloc, and runs on real hardware.
    kNeedsNoFence = 32,
    kReadOnly = 64,  // ld.global.nc.
  };
  static constexpr uint32_t kInFlight = ~0U;

  uint32_t time;
  LaneMask lanes;  // None for an access that the agent makes as a whole.
  uint32_t pc;
  Agent agent;
  uint8_t flags;
  uint16_t bytes = 0;  // Of the cell.
};

// Remembers, for each 16-byte cell, the accesses that a later one could still race with.
class AccessHistory {
 public:
  static constexpr uint32_t kCellBytes = 16;

  void reset(size_t bytes);

  // Records an access within one cell. Returns the earlier access that it races with, if any.
  const Access* record(uint32_t address, uint32_t size, Access access, const Clock& known) {
    access.bytes = ((1U << size) - 1) << (address % kCellBytes);
    std::vector<Access>& cell = cells_[address / kCellBytes];
    used_ = true;
    return access.flags & Access::kWrite ? record_write(cell, access, known) : record_read(cell, access, known);
  }

 private:
  static bool races(const Access& earlier, const Access& later, const Clock& known) {
    if ((earlier.bytes & later.bytes) == 0 || (earlier.flags & later.flags & Access::kStrong) != 0) return false;

    const bool needs_fence = (later.flags & Access::kAsyncProxy) && earlier.agent < kMaxWarps &&
                             (earlier.flags & (Access::kWrite | Access::kNeedsNoFence)) == Access::kWrite;
    if (earlier.time <= known[earlier.agent + (needs_fence ? kFenced : 0)]) return false;
    return earlier.agent != later.agent || (earlier.lanes & ~later.lanes) != 0 || earlier.time == Access::kInFlight;
  }

  static const Access* record_read(std::vector<Access>& cell, const Access& access, const Clock& known) {
    Access* repeated = nullptr;
    for (Access& earlier : cell) {
      if ((earlier.flags & Access::kWrite) && races(earlier, access, known)) return &earlier;
      if (earlier.agent == access.agent && earlier.flags == access.flags && earlier.bytes == access.bytes) {
        repeated = &earlier;
      }
    }
    if (repeated == nullptr) {
      cell.push_back(access);
    } else {
      const LaneMask others = repeated->time == access.time ? repeated->lanes : 0;
      *repeated = access;
      repeated->lanes |= others;
    }
    return nullptr;
  }

  static const Access* record_write(std::vector<Access>& cell, const Access& access, const Clock& known);

  std::vector<std::vector<Access>> cells_;
  bool used_ = false;
};

}  // namespace kernelc::ptxsim
