// What a block keeps for the asynchronous units: mbarriers, TMA, wgmma and tensor memory.
#pragma once

#include <deque>
#include <map>

#include "tools/ptxsim/execute/races.hpp"

namespace kernelc::ptxsim {

// Asynchronous operations that finish in order. Their times are their serial numbers.
struct Stream {
  Agent agent = 0;  // Given at the first operation.
  uint32_t issued = 0;
  uint32_t last_pc = 0;
};

// A stream whose operations are committed in groups, and waited for by the count of groups left.
struct CommitGroups {
  std::deque<uint32_t> ends;
  uint32_t finished = 0;

  void wait(size_t allowed) {
    for (; ends.size() > allowed; ends.pop_front()) finished = ends.front();
  }
};

struct Mbarrier {
  int64_t expected = 0;
  int64_t pending = 0;
  int64_t pending_bytes = 0;
  uint32_t phase = 0;
  Clock arriving;   // Released so far.
  Clock completed;  // Released up to the end of the last phase.
  Stream copies;
};

// Up to 16 bytes of a bulk copy. The rest of the 16 are outside the tensor.
struct Chunk {
  std::byte* shared;
  std::byte* global;
  uint32_t size;
};

struct BulkStores {
  Stream stream;  // Their reads of shared memory, which are all that wait_group.read waits for.
  Stream writes;
  CommitGroups groups;
  CommitGroups written;
  std::deque<std::vector<Chunk>> unfinished;
};

struct WgmmaState {
  CommitGroups groups;
  // By register row: the last wgmma to write it and to read it, and the count of fences when it was last touched.
  struct Register {
    uint32_t written_by = 0, read_by = 0, touched_in = 0;
  };
  std::vector<Register> registers;
  uint32_t fences = 0;
};

struct Warpgroup {
  Stream stream;
  uint32_t pc = 0;
  uint32_t arrived = 0;  // Masks of its four warps.
  uint32_t released = 0;
};

struct WarpStreams {
  WgmmaState wgmma;
  Stream tensor_products, tensor_loads, tensor_stores;
  uint32_t register_limit = 0;  // 0 until setmaxnreg changes it.
  bool held_by_allocator = false;
};

class Warp;

// A block's part of a tcgen05.alloc, dealloc or relinquish_alloc_permit.
struct AllocatorCall {
  enum Kind : uint8_t { kAllocate, kFree, kGiveUpPermit, kKinds };

  const Warp* warp;
  uint32_t address = 0;  // Where an allocation's address is to be written, or the address to free.
  uint32_t columns = 0;
  Clock known;
};

struct TensorMemory {
  static constexpr uint32_t kRows = 128;
  static constexpr uint32_t kColumns = 512;

  std::vector<uint32_t> words;               // [kRows][kColumns], from the first allocation on.
  std::map<uint32_t, uint32_t> allocations;  // From first column to count.
  uint32_t largest_allowed = kColumns;       // 0 once the permit is given up.
  std::array<std::deque<AllocatorCall>, AllocatorCall::kKinds> calls;  // Not served yet.
};

struct AsyncState {
  std::map<uint32_t, Mbarrier> mbarriers;  // By address.
  std::map<uint32_t, BulkStores> stores;   // By thread.
  std::map<int, Warpgroup> warpgroups;
  std::map<int, WarpStreams> warps;
  TensorMemory tensor_memory;
  std::map<Agent, Access> visits;  // Each agent's last access on behalf of another block.
  uint32_t spare_registers = 0;    // For each lane of one warp.
};

}  // namespace kernelc::ptxsim
