// What the asynchronous units do to an mbarrier.
#pragma once

#include "tools/ptxsim/execute/access.hpp"

namespace kernelc::ptxsim {

// Faults unless an mbarrier has been initialised there, in a way that this lane can know of.
Mbarrier& find_mbarrier(Warp& warp, const Address& address, int lane);
// The same in any block of the cluster, by its own address there.
Mbarrier& find_mbarrier(Warp& warp, Block& block, uint32_t at, int lane);

// `pc` is the instruction to blame for a count out of range.
void arrive(Block& block, Mbarrier& barrier, int64_t count, uint32_t pc);
void expect_bytes(Block& block, Mbarrier& barrier, int64_t bytes, uint32_t pc);

}  // namespace kernelc::ptxsim
