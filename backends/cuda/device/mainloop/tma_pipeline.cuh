// What the wgmma and tcgen05 loops share: the stages in shared memory, and the warp that fills them by TMA.
//
// Both loops are persistent, and take a *schedule*. schedule(visit) calls visit(pass, make_epilogue) for each
// TmaPass of this block. Every role runs the schedule for itself, so it must depend on nothing that the kernel
// writes. make_epilogue() is called once the pass's sums are complete; fragment.cuh says what it returns.
//
// The wgmma loop may be launched in *pairs*: clusters of two blocks, whose passes differ only in their rows. Each
// block then loads half of b, for both, so the box of b's map has half the rows.
#pragma once

#include "backends/cuda/device/mainloop/fragment.cuh"
#include "backends/cuda/device/mainloop/tile_order.cuh"
#include "backends/cuda/device/mainloop/tma_arguments.hpp"
#include "backends/cuda/device/ptx/mbarrier.cuh"
#include "backends/cuda/device/ptx/shared_memory.cuh"

namespace kernelc::cuda {

template <Element>
struct SumOf {
  using Type = float;
};
template <>
struct SumOf<Element::kInt8> {
  using Type = int32_t;
};

// Some steps of k for one tile, summed from zero. Whatever lies outside an operand is read as zeros.
struct TmaPass {
  int layer;
  int row;
  int column;
  int rows;  // of the tile that lie inside the matrix
  int columns;
  int first_step;
  int steps;  // at least 1
  // If set, these stand in for the loop's b, whose orientation they must have.
  const TensorMap* other_map = nullptr;
  const GemmOperand* other_b = nullptr;

  KC_HD static TmaPass of(const Tile& tile, int64_t layer, int rows, int columns, int first_step, int steps) {
    __builtin_assume(steps > 0);
    return {static_cast<int>(layer),
            static_cast<int>(tile.row),
            static_cast<int>(tile.column),
            rows,
            columns,
            first_step,
            steps};
  }
};

// One instruction takes this much of each row, whatever the type.
inline constexpr int kSliceBytes = 32;
inline constexpr int kStepSlices = TmaShape::kStepBytes / kSliceBytes;

// The half of a matrix descriptor that wgmma and tcgen05 have in common, for rows of one swizzle's width. The
// leading offset is unused there. Adding bytes / 16 moves it along k, because the swizzle acts on the finished
// address.
KC_HD uint32_t descriptor_start(uint32_t address) { return (address & 0x3FFFF) >> 4 | 1 << 16; }

// `mode` is the bits from 46 up. Groups of 8 rows are `group_bytes` apart.
KC_HD uint64_t matrix_descriptor(uint32_t start, uint32_t group_bytes, uint64_t mode) {
  return mode | uint64_t{group_bytes >> 4} << 32 | start;
}

// The same half for one slice of a stage's operand. A transposed one is in boxes, which are the leading offset
// apart.
KC_HD uint32_t slice_start(uint32_t address, int slice, bool transposed) {
  constexpr uint32_t kTransposedSlice = TmaShape::kBoxBytes / kStepSlices;
  constexpr uint32_t kLeadingOffset = (TmaShape::kBoxBytes / 16 - 1) << 16;
  return descriptor_start(address) +
         (transposed ? kLeadingOffset + slice * kTransposedSlice / 16 : slice * kSliceBytes / 16);
}

// A stage holds a's rows, b's rows, and then any scales in the same order: a word for each block of rows. With
// `Atoms`, the words of 128 rows are ordered for tcgen05, which wants row r at word 4 · (r % 32) + r / 32.
template <class Form, int Columns, bool Atoms = false>
class TmaPipeline {
 public:
  static constexpr bool kScaled = Form::A::kScaledInLoop;
  static constexpr int kStages = TmaShape{Columns, kScaled}.stages();

  KC_HD TmaPipeline() : first_stage_(aligned_shared_memory()), ring_(first_stage_ + kStages * kStageBytes) {}

  KC_HD static bool is_paired() { return __CUDA_ARCH__ == 900 && !Form::kDigits && cluster_blocks() == 2; }

  KC_HD Ring<kStages>& ring() { return ring_; }

  // Of the ring's current stage.
  KC_HD uint32_t a() const { return first_stage_ + ring_.index() * kStageBytes; }
  KC_HD uint32_t b() const { return a() + TmaShape::kRows * TmaShape::kStepBytes; }
  KC_HD uint32_t scales_a() const { return b() + Columns * TmaShape::kStepBytes; }
  KC_HD uint32_t scales_b() const { return scales_a() + TmaShape::kAtomBytes; }

  // Shared memory for the loop's own use.
  static constexpr uint32_t kSpareBytes = TmaShape::kBarrierBytes - Ring<kStages>::kBytes;
  KC_HD uint32_t spare() const { return first_stage_ + kStages * kStageBytes + Ring<kStages>::kBytes; }

  // For one thread, as Ring::init. A stage is refilled after `readers` arrivals from each block.
  KC_HD void init(const TmaOperands& operands, uint32_t readers) const {
    prefetch(operands.a);
    prefetch(operands.b);
    ring_.init(kScaled ? 1 + kWarpThreads : 1, is_paired() ? 2 * readers : readers);
  }

  // The producer's whole life, for one warp. It runs ahead into the next pass as soon as stages are free.
  template <class Schedule>
  KC_HD void produce(const TmaOperands& maps, const GemmOperands& operands, const Schedule& schedule) {
    if (!kScaled && !elect_one()) return;
    schedule([&](const TmaPass& pass, const auto& /*make_epilogue*/) {
      const TensorMap& map_b = pass.other_map != nullptr ? *pass.other_map : maps.b;
      const GemmOperand& operand_b = pass.other_b != nullptr ? *pass.other_b : operands.b;
#pragma unroll 1
      for (int step = pass.first_step; step < pass.first_step + pass.steps; ++step, ring_.advance()) {
        ring_.await_empty();
        if (!kScaled || elect_one()) {
          ring_.full().arrive_expecting(kOperandBytes);
          load_operand<TmaShape::kRows, false>(a(), maps.a, operands.a, step, pass.row, pass.layer);
          if (is_paired()) {
            const int first = blockIdx.x % 2 * (Columns / 2);
            load_operand<Columns / 2, true>(b() + first * TmaShape::kStepBytes, map_b, operand_b, step,
                                            pass.column + first, pass.layer);
          } else {
            load_operand<Columns, false>(b(), map_b, operand_b, step, pass.column, pass.layer);
          }
        }
        if constexpr (kScaled) load_scales(operands, operand_b, pass, step);
      }
    });
    if constexpr (kScaled) asm volatile("cp.async.wait_all;" ::: "memory");
    // The block must outlive the other's arrivals at its barriers.
#pragma unroll 1
    for (int i = 0; is_paired() && i < kStages; ++i, ring_.advance()) ring_.await_empty();
  }

 private:
  static constexpr uint32_t kStageBytes = TmaShape{Columns, kScaled}.stage_bytes();
  static constexpr uint32_t kOperandBytes = TmaShape{Columns, kScaled}.operand_bytes();
  static_assert(Ring<kStages>::kBytes <= TmaShape::kBarrierBytes);

  KC_HD static uint32_t aligned_shared_memory() {
    return (dynamic_shared_address() + TmaShape::kSwizzleBytes - 1) & ~uint32_t{TmaShape::kSwizzleBytes - 1};
  }

  KC_HD static void prefetch(const TensorMap& map) {
    asm volatile("prefetch.tensormap [%0];" ::"l"(&map) : "memory");
  }

  // NOLINTBEGIN(bugprone-branch-clone): the check does not read the text of inline assembly.
  template <bool ForBoth>
  KC_HD void load(uint32_t to, const TensorMap& map, int x, int y, int z) const {
#define KC_LOAD_BOX(multicast, receivers)                                                                   \
  asm volatile("cp.async.bulk.tensor.3d.shared::cluster.global.tile.mbarrier::complete_tx::bytes" multicast \
               " [%0], [%1, {%2, %3, %4}], [%5]" receivers ";" ::"r"(to),                                   \
               "l"(&map), "r"(x), "r"(y), "r"(z), "r"(ring_.full().address), "h"(uint16_t{0b11})            \
               : "memory")
    if constexpr (ForBoth) {
      KC_LOAD_BOX(".multicast::cluster", ", %6");
    } else {
      KC_LOAD_BOX("", "");
    }
#undef KC_LOAD_BOX
  }
  // NOLINTEND(bugprone-branch-clone)

  // An operand that the whole batch shares has one layer.
  template <int Rows, bool ForBoth>
  KC_HD void load_operand(uint32_t to, const TensorMap& map, const GemmOperand& x, int step, int row,
                          int layer) const {
    if (!Form::kDigits && x.values.matrix_bytes == 0) layer = 0;
    if (Form::kTransposes && x.transposed) {
#pragma unroll
      for (int box = 0; box < Rows / TmaShape::kBoxSide; ++box) {
        load<ForBoth>(to + box * TmaShape::kBoxBytes, map, 2 * row + box * TmaShape::kStepBytes,
                      step * TmaShape::kBoxSide, layer);
      }
    } else {
      load<ForBoth>(to, map, step * TmaShape::kStepBytes, row, layer);
    }
  }

  // By cp.async, which unlike TMA takes any strides and can reorder words.
  KC_HD void load_scales(const GemmOperands& operands, const GemmOperand& operand_b, const TmaPass& pass,
                         int step) const {
    using A = typename Form::A;
    constexpr int kBlocks = TmaShape::kStepBytes / A::kBlockK;
    const int left = (operands.size_k + A::kBlockK - 1) / A::kBlockK - step * kBlocks;
    const int bytes = numerics::lesser(left, kBlocks) * (4 / kBlocks);
    load_words<A, TmaShape::kRows>(scales_a(), operands.a, pass.layer, pass.row, pass.rows, step * kBlocks, bytes);
    load_words<typename Form::B, Columns>(scales_b(), operand_b, pass.layer, pass.column, pass.columns,
                                          step * kBlocks, bytes);
    asm volatile("cp.async.mbarrier.arrive.noinc.shared::cta.b64 [%0];" ::"r"(ring_.full().address) : "memory");
  }

  template <class Side, int Rows>
  KC_HD static void load_words(uint32_t to, const GemmOperand& x, int layer, int first_row, int rows, int block,
                               int bytes) {
    constexpr int kWords = Rows / Side::kBlockRows;
    const int lane = lane_index();
    if (lane >= kWords) return;
    const int own = Atoms ? lane / 4 + lane % 4 * 32 : lane;
    const uint8_t* const from = x.scale<Side>(layer, first_row + own * Side::kBlockRows, block);
#pragma unroll
    for (int word = 0; word < kWords; word += kWarpThreads) {
      const int further = Atoms ? word / 128 * 128 + word % 128 / 4 : word;
      copy_part_async<4>(to + 4 * (word + lane), from + further * x.scales.row_bytes,
                         (own + further) * Side::kBlockRows < rows ? bytes : 0);
    }
  }

  uint32_t first_stage_;
  Ring<kStages> ring_;
};

}  // namespace kernelc::cuda
