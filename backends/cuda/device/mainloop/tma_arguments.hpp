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
  // A loop has as many stages as fit.
  static constexpr int kStagesBytes = 200 * 1024;
  // With room to align the first stage.
  static constexpr int kSharedBytes = kSwizzleBytes + kStagesBytes + kBarrierBytes;
  // All that a block can have, on each architecture that has these loops.
  static constexpr int kMostSharedBytes = 227 * 1024;

  // Beside its own width, the widest tile's kernel may take these.
  static constexpr int kWidest = 256;
  static constexpr int kNarrowed = 192;
  static constexpr int kNarrowest = 160;
};

inline constexpr int kWarpgroupThreads = 4 * kWarpThreads;
// Two warpgroups multiply, and one loads.
inline constexpr int kWgmmaThreads = 3 * kWarpgroupThreads;
// Two warpgroups run the epilogue, and one loads and starts the products.
inline constexpr int kTcgen05Threads = 3 * kWarpgroupThreads;

}  // namespace kernelc::cuda
