// Writes a warp's subtiles to global memory, each through a buffer of the warp's own in shared memory.
#pragma once

#include "backends/cuda/device/epilogue/subtile_expr.cuh"
#include "backends/cuda/device/ptx/bulk_store.cuh"
#include "backends/cuda/device/ptx/mbarrier.cuh"
#include "backends/cuda/device/ptx/shared_memory.cuh"

namespace kernelc::cuda {

// Whether a kernel has the path for subtiles, and what moves them from shared to global memory.
enum class SubtileCopy {
  kNone,
  kByThreads,
  kByTma,
  // For rows that may end before the tensor's do, as a group's. Threads copy a subtile that is cut short.
  kWholeByTma
};

KC_HD constexpr bool uses_tma(SubtileCopy copy) {
  return copy == SubtileCopy::kByTma || copy == SubtileCopy::kWholeByTma;
}

// 16 rows of 32, 64 or 128 bytes, in TMA's swizzle of that width. It repeats every 8 rows.
template <class T, int Columns>
class StagedBox {
 public:
  static constexpr uint32_t kRowBytes = Columns * sizeof(T);
  static constexpr uint32_t kChunkBytes = 16;

  KC_HD static uint32_t offset(uint32_t row, uint32_t byte) {
    return row * kRowBytes + (byte ^ (row * kRowBytes / 128 * kChunkBytes % kRowBytes));
  }

  // The box is `start` bytes into `memory`. pair(i) gives the bits of the thread's pair i.
  template <class Pair>
  KC_HD static void fill(uint32_t memory, uint32_t start, const Pair& pair) {
    constexpr uint32_t kBlockBytes = 8 * sizeof(T);
    const uint32_t lane = lane_index();
    if constexpr (sizeof(T) == 2 && __CUDA_ARCH__ >= 900) {
      const uint32_t first = memory + offset(lane % 16, lane / 16 * kBlockBytes);
#pragma unroll
      for (int block = 0; block < Columns / 8; block += 2) {
        asm volatile("stmatrix.sync.aligned.m8n8.x4.shared.b16 [%0], {%1, %2, %3, %4};" ::"r"(
                         start + (first ^ block * kBlockBytes)),
                     "r"(pair(2 * block)), "r"(pair(2 * block + 1)), "r"(pair(2 * block + 2)),
                     "r"(pair(2 * block + 3))
                     : "memory");
      }
    } else {
      // A block of 32-bit values is two chunks, which the swizzle only swaps from one row to the next. So odd rows
      // take their blocks in another order, and stay off the banks of even ones.
      const bool is_reordered = sizeof(T) == 4 && lane / 4 % 2 == 1;
      const uint32_t first =
          memory + offset(lane / 4, lane % 4 * (kBlockBytes / 4) + (is_reordered ? 2 * kBlockBytes : 0));
#pragma unroll
      for (int i = 0; i < Columns / 4; ++i) {
        const auto own = pair(i);
        const auto other = pair(i ^ 4);
        store_shared(start + (first ^ i / 2 * kBlockBytes) + i % 2 * 8 * kRowBytes, is_reordered ? other : own);
      }
    }
  }
};

// `memory` is `Buffers` times `BufferBytes`, and is aligned to that swizzle. The whole warp must make every call.
template <SubtileCopy Copy, int BufferBytes, int Buffers>
class SubtileStore {
 public:
  // `rows` exist from `corner` on.
  KC_HD SubtileStore(uint32_t memory, const Place<3>& corner, int rows)
      : memory_(memory), corner_(corner), rows_(rows) {}

  // The tensor's rows are contiguous and aligned to 16 bytes. `column` counts from the corner.
  template <class T, int Columns, class Pair>
  KC_HD void store(const Strided& tensor, const TensorMap& map, int column, const Pair& pair) {
    using Box = StagedBox<T, Columns>;
    static_assert(Subtile::kRows * Box::kRowBytes <= BufferBytes);
    const uint32_t start = buffer_ * BufferBytes;
    const uint32_t box = memory_ + start;
    buffer_ = buffer_ == Buffers - 1 ? 0 : buffer_ + 1;
    if constexpr (kByTma) await_bulk_reads<Buffers - 1>();
    __syncwarp();
    Box::fill(memory_, start, pair);
    if constexpr (kByTma) publish_to_tma();
    __syncwarp();
    if (!kByTma || (Copy == SubtileCopy::kWholeByTma && rows_ < Subtile::kRows)) {
      copy_rows<T, Box>(box, tensor, column);
    } else if constexpr (kByTma) {
      const auto along = [&](int axis) { return static_cast<int>(corner_.at[axis]); };
      // The same lane is elected each time, and its groups are the ones that count.
      if (elect_one()) store_box(map, (along(2) + column) * int{sizeof(T)}, along(1), along(0), box);
    }
    if constexpr (kByTma) commit_bulk_stores();
  }

 private:
  static constexpr bool kByTma = uses_tma(Copy);

  template <class T, class Box>
  KC_HD void copy_rows(uint32_t box, const Strided& tensor, int column) const {
    constexpr int kRowLanes = Box::kRowBytes / Box::kChunkBytes;
    constexpr int kRowsAtOnce = kWarpThreads / kRowLanes;
    const int chunk = lane_index() % kRowLanes;
    T* const first = corner_.template in<T>(tensor) + column;
#pragma unroll(kByTma ? 1 : Subtile::kRows / kRowsAtOnce)
    for (int top = 0; top < Subtile::kRows; top += kRowsAtOnce) {
      const int row = top + lane_index() / kRowLanes;
      const auto bits = load_shared<uint4>(box + Box::offset(row, chunk * Box::kChunkBytes));
      if (row < rows_) reinterpret_cast<uint4*>(first + row * tensor.strides[kRowAxis])[chunk] = bits;
    }
  }

  uint32_t memory_;
  Place<3> corner_;
  int rows_;
  int buffer_ = 0;
};

}  // namespace kernelc::cuda
