// One operation's access to tensor memory, checked for bounds and races.
#pragma once

#include "tools/ptxsim/execute/cluster.hpp"

namespace kernelc::ptxsim {

// The manual's "lanes" of tensor memory are called rows here. A warp reaches one quarter of them.
inline constexpr uint32_t kQuarterRows = 32;

struct TensorAddress {
  uint32_t row, column;

  static TensorAddress of(uint64_t address) {
    return {static_cast<uint16_t>(address >> 16), static_cast<uint16_t>(address)};
  }
};

// The blocks whose memories the warp's tcgen05 operations span: its own, or its pair, with the even block first.
std::vector<Block*> cta_group_of(const Warp& warp);

struct TensorAccess {
  Block& block;  // Whose memory it is.
  const Warp& warp;
  int lane;
  Access access;
  const Clock& known;

  // Declares a read or a write of whole groups of 16 rows, and returns the corner. Rows are kColumns apart.
  uint32_t* touch(TensorAddress corner, uint32_t rows, uint32_t columns, bool writes) const;
};

}  // namespace kernelc::ptxsim
