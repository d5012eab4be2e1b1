// A warp: its registers, where its lanes are, and what it waits for.
#pragma once

#include <deque>

#include "tools/ptxsim/device/fault.hpp"
#include "tools/ptxsim/execute/races.hpp"

namespace kernelc::ptxsim {

class Block;

// Lanes held at a barrier. They retry the instruction until they are released.
struct Rendezvous {
  LaneMask arrived = 0;
  LaneMask released = 0;
};

// One cp.async instruction whose copies are not all waited for.
struct PendingCopy {
  uint64_t serial;
  uint32_t pc, size;
  LaneMask lanes;
  PerLane<uint32_t> destination, group;
  PerLane<std::array<std::byte, 16>> data;
};

struct WarpState {
  Clock clock;
  Rendezvous warp_barrier;
  Rendezvous block_barrier;
  bool counted_at_barrier = false;
  uint32_t barrier_votes = 0;  // The outcome of the last barrier's reduction.
  uint32_t barrier_voters = 0;
  uint32_t cluster_arrivals = 0;
  std::deque<PendingCopy> copies;
  PerLane<uint32_t> copy_groups{};
  uint64_t copies_issued = 0;
};

class Warp : public WarpState {
 public:
  Warp(Block& block, int index);

  void start(ThreadPlace place);
  // Runs until every lane has exited, must wait, or has gone round loops `slice` times.
  void run(uint32_t slice);

  Block& block() const { return block_; }
  int index() const { return index_; }
  Agent agent() const { return agent_; }
  uint32_t pc() const { return pc_; }
  LaneMask live() const { return live_; }
  std::byte* local_memory() { return local_.data(); }  // Lane after lane.

  template <class T = uint32_t>
  T* row(Slot slot) {
    return reinterpret_cast<T*>(registers_.data() + slot.row);
  }
  uint64_t get(Slot slot, int lane) { return slot.wide ? row<uint64_t>(slot)[lane] : row(slot)[lane]; }
  void set(Slot slot, int lane, uint64_t value) {
    if (slot.wide) {
      row<uint64_t>(slot)[lane] = value;
    } else {
      row(slot)[lane] = value;
    }
  }
  LaneMask lanes_where(Slot predicate) {
    LaneMask lanes = 0;
    for (int lane = 0; lane < kLanes; ++lane) lanes |= (row(predicate)[lane] & 1) << lane;
    return lanes;
  }
  // The value of an operand that must be the same in all the lanes.
  uint64_t uniform(Slot slot, LaneMask lanes);
  // Whether all 32 lanes are here, for an instruction that the warp executes as one.
  bool whole(LaneMask lanes) const;

  // Lets other lanes and warps run after this instruction.
  void yield() { yielding_ = true; }

  Access access(uint8_t flags, LaneMask lanes) const { return {clock[agent_] + 1, lanes, pc_, agent_, flags}; }
  // Orders this warp's accesses so far before its later ones, and before whatever acquires its clock.
  void tick() { ++clock[agent_]; }
  void release_into(Clock& other) {
    tick();
    other.join(clock);
  }

  [[noreturn]] void fail(CUresult result, int lane, const std::string& what) const;
  std::string whereabouts() const;

 private:
  struct alignas(64) Row {
    std::byte bytes[kRowBytes];
  };
  // Lanes that are at the same instruction.
  struct Path {
    uint32_t pc;
    LaneMask lanes;
    bool parked = false;
  };

  void add_path(Path path);
  void follow(Path path, uint32_t& slice);
  void take_branch(const Instruction& branch, Path path, LaneMask taken, bool parked);

  Block& block_;
  const Program& program_;
  int index_;
  Agent agent_;
  std::vector<Row> registers_;
  std::vector<std::byte> local_;
  std::vector<Path> paths_;
  LaneMask live_ = 0;
  uint32_t pc_ = 0;
  bool yielding_ = false;
};

}  // namespace kernelc::ptxsim
