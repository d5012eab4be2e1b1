// Loaders that fill a stage with rows of the unfolded x, which exists nowhere else. cp.async takes each piece from
// its pixel, and writes zeros for padding.
#pragma once

#include "backends/cuda/device/mainloop/stage.cuh"
#include "backends/cuda/ops/convolution/linear/arguments.hpp"
#include "backends/cuda/ops/linear/matmul_pass.cuh"

namespace kernelc::cuda {

// One thread's `Count` rows of a tile, which are `Spacing` apart. An address is a row's part plus a piece's, so
// a step divides only once for all of them.
template <int Bytes, int Count, int Spacing>
class Gather {
 public:
  KC_HD Gather(const ConvArguments& job, const MatmulPass& pass, int first_row) : job_(job) {
#pragma unroll
    for (int i = 0; i < Count; ++i) {
      const int row = first_row + i * Spacing;
      const Raster::Point position = job.positions[static_cast<uint32_t>(pass.tile.row) + row];
      Window& window = windows_[i];
      window.first = job.x.data + position.box * job.x.image_bytes + pass.tile.matrix * job.group_bytes;
#pragma unroll
      for (int axis = 0; axis < kSpatialAxes; ++axis) {
        const int start = job.window[axis].source(static_cast<int>(position.at[axis]), 0);
        window.start[axis] = start;
        window.first += start * job.x.axis_bytes[axis];
      }
      if (row >= pass.rows) window.start[0] = kNowhere;
    }
  }

  // Copies that piece of each row i to the shared address to(i).
  template <class To>
  KC_HD void copy(uint32_t piece, const To& to) const {
    const Raster::Point tap = job_.taps[piece / job_.tap_pieces];
    const uint32_t in_tap = piece % job_.tap_pieces;
    const uint32_t of_chunk = in_tap * Bytes;
    int64_t offset = kIsChunk ? of_chunk : in_tap * job_.x.channel_bytes;
    uint32_t shifts[kSpatialAxes];
#pragma unroll
    for (int axis = 0; axis < kSpatialAxes; ++axis) {
      shifts[axis] = tap.at[axis] * job_.window[axis].dilation;
      offset += shifts[axis] * job_.x.axis_bytes[axis];
    }
    const int in_pixel = kIsChunk ? numerics::lesser<int>(job_.tap_bytes - in_tap * Bytes, Bytes) : Bytes;
    const int bytes = tap.box == 0 ? in_pixel : 0;
#pragma unroll
    for (int i = 0; i < Count; ++i) {
      bool is_inside = true;
#pragma unroll
      for (int axis = 0; axis < kSpatialAxes; ++axis)
        is_inside &= windows_[i].start[axis] + shifts[axis] < job_.x.sizes[axis];
      copy_part_async<Bytes>(to(i), windows_[i].first + offset, is_inside ? bytes : 0);
    }
  }

 private:
  static constexpr bool kIsChunk = Bytes == kChannelChunkBytes;
  // No tap leads from here into x.
  static constexpr uint32_t kNowhere = 1U << 31;

  struct Window {
    const uint8_t* first;
    uint32_t start[kSpatialAxes];  // a negative one has wrapped around, and so is beyond every size
  };

  const ConvArguments& job_;
  Window windows_[Count];
};

// For the mma.sync loop.
template <class Shape, int ElementBytes>
class MmaGatherLoader {
 public:
  KC_HD MmaGatherLoader(const ConvArguments& job, const MatmulPass& pass)
      : gather_(job, pass, threadIdx.x / kStepPieces),
        piece_(pass.first_term / (kBytes / ElementBytes) + threadIdx.x % kStepPieces),
        offset_(stage_offset(threadIdx.x / kStepPieces, threadIdx.x % kStepPieces * kBytes)) {}

  KC_HD void load_step(uint32_t stage) {
    gather_.copy(piece_, [&](int i) { return stage + offset_ + i * kPassRows * kStepBytes; });
    piece_ += kStepPieces;
  }

 private:
  static constexpr int kBytes = piece_bytes(ElementBytes);
  static constexpr int kStepPieces = kStepBytes / kBytes;
  static constexpr int kPassRows = Shape::kThreads / kStepPieces;
  static_assert(Shape::kRows % kPassRows == 0 && kPassRows % 8 == 0);

  Gather<kBytes, Shape::kRows / kPassRows, kPassRows> gather_;
  uint32_t piece_;
  uint32_t offset_;
};

}  // namespace kernelc::cuda
