// What the simulator keeps in a CUtensorMap, and the swizzle that TMA and the tensor cores share.
#pragma once

#include <cuda.h>

#include <array>
#include <cstdint>

namespace kernelc::ptxsim {

struct TensorMap {
  static constexpr uint32_t kMaxRank = 5;
  static constexpr uint32_t kAlignment = 64;
  static constexpr uint32_t kSignature = 0x50414d54;

  uint64_t address;
  uint64_t unused;  // CUTLASS clears a bit of this word, to work round a fault of some drivers.
  std::array<uint64_t, kMaxRank> sizes;
  std::array<uint64_t, kMaxRank> strides;  // In bytes.
  std::array<uint16_t, kMaxRank> box;      // In im2col mode, the channels and the pixels.
  std::array<uint8_t, kMaxRank> steps;
  uint8_t rank;
  uint8_t swizzle_bytes;  // 16 for none.
  bool fills_with_nan;
  bool is_im2col;
  uint16_t lower_corner;  // The spatial axes share the bits of each, the first lowest.
  uint16_t upper_corner;
  uint32_t signature;

  // Of a corner, and of an instruction's offset, along each spatial axis.
  int corner_bits() const { return 16 / (rank - 2); }
  // Axis 1 is the first spatial one.
  int64_t corner_along(uint16_t corner, size_t axis) const {
    const int sign = 1 << (corner_bits() - 1);
    return ((corner >> (axis - 1) * corner_bits() & (2 * sign - 1)) ^ sign) - sign;
  }
  // The bounding box holds the coordinates at which a window may start.
  int64_t first_start(size_t axis) const { return corner_along(lower_corner, axis); }
  int64_t last_start(size_t axis) const {
    return static_cast<int64_t>(sizes[axis]) - 1 + corner_along(upper_corner, axis);
  }
};
static_assert(sizeof(TensorMap) <= sizeof(CUtensorMap));

inline constexpr uint32_t kChunkBytes = 16;

// Permutes the 16-byte chunks of each span by the number of the 128-byte line that the address is in.
constexpr uint32_t swizzled(uint32_t address, uint32_t span_bytes) {
  return address ^ (address >> 3 & (span_bytes - kChunkBytes));
}

}  // namespace kernelc::ptxsim
