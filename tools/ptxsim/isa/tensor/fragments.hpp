// Where the elements of a warp's matrices lie in its registers. mma.sync and wgmma agree on this.
//
// Lane 4g + t has rows g and g + 8 of A and C, and column g of B.
#pragma once

#include <span>

#include "tools/ptxsim/execute/warp.hpp"

namespace kernelc::ptxsim {

inline constexpr size_t kLaneGroups = 8;
inline constexpr size_t kGroupLanes = 4;

// To a[16][k_words]: register r holds word t + 4 (r / 2) of row g + 8 (r % 2).
inline void read_a_fragment(Warp& warp, std::span<const Slot> registers, uint32_t* a) {
  const size_t k_words = registers.size() * 2;
  for (size_t r = 0; r < registers.size(); ++r) {
    const uint32_t* row = warp.row(registers[r]);
    for (size_t g = 0; g < kLaneGroups; ++g) {
      __builtin_memcpy(a + (g + r % 2 * kLaneGroups) * k_words + r / 2 * kGroupLanes, row + g * kGroupLanes, 16);
    }
  }
}

// To b[k_words][8]: register r holds word t + 4r of column g.
inline void read_b_fragment(Warp& warp, std::span<const Slot> registers, uint32_t* __restrict b) {
  for (const Slot slot : registers) {
    const uint32_t* __restrict row = warp.row(slot);
    for (size_t g = 0; g < kLaneGroups; ++g) {
      for (size_t t = 0; t < kGroupLanes; ++t) b[t * kLaneGroups + g] = row[g * kGroupLanes + t];
    }
    b += kLanes;
  }
}

// Between c[rows][n] and registers: register r holds column 8 (r / 4) + 2t + r % 2 of row g + 8 (r / 2 % 2).
template <bool ToRegisters, class T>
void move_c_fragment(Warp& warp, std::span<const Slot> registers, T* c, size_t n) {
  for (size_t r = 0; r < registers.size(); r += 2) {
    T* even = warp.row<T>(registers[r]);
    T* odd = warp.row<T>(registers[r + 1]);
    T* corner = c + r / 2 % 2 * kLaneGroups * n + r / 4 * 8;
    alignas(32) T pairs[2 * kLanes];
    if constexpr (ToRegisters) {
      for (size_t g = 0; g < kLaneGroups; ++g) __builtin_memcpy(pairs + 8 * g, corner + g * n, 8 * sizeof(T));
      for (size_t lane = 0; lane < kLanes; ++lane) even[lane] = pairs[2 * lane];
      for (size_t lane = 0; lane < kLanes; ++lane) odd[lane] = pairs[2 * lane + 1];
    } else {
      for (size_t lane = 0; lane < kLanes; ++lane) {
        pairs[2 * lane] = even[lane];
        pairs[2 * lane + 1] = odd[lane];
      }
      for (size_t g = 0; g < kLaneGroups; ++g) __builtin_memcpy(corner + g * n, pairs + 8 * g, 8 * sizeof(T));
    }
  }
}

}  // namespace kernelc::ptxsim
