// From a warp's addresses to host memory, with every check and count on the way.
#pragma once

#include "tools/ptxsim/decode/decoder.hpp"
#include "tools/ptxsim/execute/block.hpp"

namespace kernelc::ptxsim {

struct Targets {
  PerLane<uint64_t> address;  // Within the lane's state space.
  PerLane<std::byte*> host;
  LaneMask shared = 0;
  LaneMask global = 0;
};

// Checks alignment and bounds.
Targets resolve(Warp& warp, const Address& address, LaneMask lanes, uint32_t size, bool writes);
std::byte* resolve_global(const Warp& warp, int lane, uint64_t address, uint64_t size);
// One lane's address in its own block's shared memory, as an offset, checked for alignment only.
uint32_t shared_address(Warp& warp, const Address& address, int lane, uint32_t alignment);
// The same in any block of the cluster.
struct ClusterAddress {
  uint32_t rank, offset;
};
ClusterAddress cluster_address(Warp& warp, const Address& address, int lane, uint32_t alignment);
void check_alignment(const Warp& warp, int lane, uint64_t address, uint32_t alignment);

void count_global(Warp& warp, const Targets& targets, uint32_t size, bool writes);
void count_shared(Warp& warp, const Targets& targets, uint32_t size, ptxsim_shared_class category);

}  // namespace kernelc::ptxsim
