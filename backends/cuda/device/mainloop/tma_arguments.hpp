// What host and kernel must agree on for the main loops that TMA feeds: wgmma's and tcgen05's.
#pragma once

#include "backends/cuda/device/mainloop/gemm_operands.hpp"

namespace kernelc::cuda {

// A CUtensorMap, aligned as cuda.h of CUDA 13 aligns that. TMA reads it in place, so the kernel's argument must be
// __grid_constant__.
struct alignas(128) TensorMap {
  uint64_t words[16];
};

// Each is [layer][row][byte of k], or [layer][term][byte of rows] if it is transposed. A layer is a matrix of a
// batch, or a plane of one.
struct TmaOperands {
  TensorMap a;
  TensorMap b;
};

// A block's tile of a product, and the steps of k that shared memory holds.
struct TmaShape {
  static constexpr int kRows = 128;
  static constexpr int kStepBytes = 128;  // of each row: the width of the swizzle
  static constexpr int kSwizzleBytes = 8 * kStepBytes;
  static constexpr int kAtomRows = 128;
  static constexpr int kAtomBytes = 512;
  // A transposed operand comes in square boxes of 16-bit elements.
  static constexpr int kBoxSide = kStepBytes / 2;
  static constexpr int kBoxBytes = kBoxSide * kStepBytes;
  static constexpr int kBarrierBytes = 256;

  int columns;
  bool scaled = false;

  KC_HD constexpr int operand_bytes() const { return (kRows + columns) * kStepBytes; }
  KC_HD constexpr int loaded_bytes() const {
    return operand_bytes() + (scaled ? (kRows + columns) / kAtomRows * kAtomBytes : 0);
  }
  KC_HD constexpr int stage_bytes() const { return static_cast<int>(round_up(loaded_bytes(), kSwizzleBytes)); }
  KC_HD constexpr int stages() const { return 200 * 1024 / stage_bytes(); }
  // With room to align the first stage.
  KC_HD constexpr int shared_bytes() const { return kSwizzleBytes + stages() * stage_bytes() + kBarrierBytes; }
};

inline constexpr int kWarpgroupThreads = 4 * kWarpThreads;
// Two warpgroups multiply, and one loads.
inline constexpr int kWgmmaThreads = 3 * kWarpgroupThreads;
// One warp loads, one multiplies, and eight run the epilogue.
inline constexpr int kTcgen05Threads = 10 * kWarpThreads;

}  // namespace kernelc::cuda
