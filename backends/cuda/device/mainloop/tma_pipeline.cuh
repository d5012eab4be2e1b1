// What the wgmma and tcgen05 loops share: the stages in shared memory, and the warp that fills them by TMA.
//
// Both loops are persistent, and take a *schedule*. schedule(visit) calls visit(pass, make_epilogue) for each
// TmaPass of this block. Every role runs the schedule for itself, so it must depend on nothing that the kernel
// writes. make_epilogue() is called once the pass's sums are complete; fragment.cuh says what it returns.
//
// Either loop may run in *pairs*: clusters of two blocks, whose passes differ only in their rows. Each block then
// loads half of b. For wgmma it multicasts that half to both. tcgen05 reads each half where it lies, and the first
// block's barrier counts the bytes of both. In pairs, and in a tile with a gate, the box of b's map has half the
// tile's columns.
#pragma once

#include "backends/cuda/device/mainloop/fragment.cuh"
#include "backends/cuda/device/mainloop/stage_scales.cuh"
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
  // With kGateInTile, these give the second half of the tile, in b's orientation. `columns` are those of a half.
  const TensorMap* gate_map = nullptr;
  const GemmOperand* gate = nullptr;
  // With kOperandsByPass, these stand in for the loop's own, whose orientations and k they must have.
  const TmaOperands* maps = nullptr;
  const GemmOperands* operands = nullptr;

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

// The instruction that reads the stages. A kernel's tcgen05 instructions all span one block, or all a pair.
enum class StageReader { kWgmma, kTcgen05, kTcgen05Pair };

// A stage holds a's rows, b's rows, and then any scales. Of the block's three warpgroups, the last fills them.
template <class Form, int Columns, StageReader Reader>
class TmaPipeline {
  static constexpr bool kSplitsB = Reader == StageReader::kTcgen05Pair;
  static constexpr int kHalf = Columns / 2;
  // Of b, as a stage has room for. A transposed operand comes in whole boxes.
  static constexpr int kRowsB = !kSplitsB ? Columns : round_up(kHalf, Form::kTransposes ? TmaShape::kBoxSide : 8);
  static constexpr uint32_t kOperandBytes = (TmaShape::kRows + kRowsB) * TmaShape::kStepBytes;
  static_assert(Columns % TmaShape::kBoxSide == 0 && (!Form::kGateInTile || kHalf % TmaShape::kBoxSide == 0));

 public:
  static constexpr bool kScaled = Form::A::kScaledInLoop;
  // E8M0 scales are not ready when they arrive, so further warps stand between the copies and the stage's barrier.
  static constexpr bool kForwards = kScaled && Form::A::kScale == ScaleType::kE8m0;
  using Scales = StageScales<Form, Columns, kForwards && Reader != StageReader::kWgmma>;
  static constexpr int kForwardingWarps = !kForwards ? 0 : Scales::kDecodes ? Scales::kAtoms : 1;

  static constexpr uint32_t kStageBytes = round_up(kOperandBytes + Scales::kBytes, TmaShape::kSwizzleBytes);
  static constexpr int kStages = TmaShape::kStagesBytes / kStageBytes;

  KC_HD TmaPipeline() : first_stage_(aligned_shared_memory()), ring_(barriers()) {}

  KC_HD static bool is_paired() { return Reader == StageReader::kWgmma ? cluster_blocks() == 2 : kSplitsB; }
  // Within a pair.
  KC_HD static int rank() { return static_cast<int>(blockIdx.x % 2); }

  // A narrower tile leaves the end of each stage unused. Scales in the loop are laid out for one width.
  static constexpr bool kNarrows = Columns == TmaShape::kWidest && !Form::kDigits && !kScaled && !Form::kGateInTile;
  KC_HD static int width(const GemmOperands& operands) { return kNarrows ? operands.tile_columns : Columns; }

  KC_HD Ring<kStages>& ring() { return ring_; }

  // Of the ring's current stage.
  KC_HD uint32_t a() const { return first_stage_ + ring_.index() * kStageBytes; }
  KC_HD uint32_t b() const { return a() + TmaShape::kRows * TmaShape::kStepBytes; }
  KC_HD Scales scales() const { return Scales(a() + kOperandBytes); }

  // Shared memory for the loop's own use.
  static constexpr uint32_t kOwnBytes = Ring<kStages>::kBytes + (kForwards ? kStages * Mbarrier::kBytes : 0);
  static constexpr uint32_t kSpareBytes = TmaShape::kBarrierBytes - kOwnBytes;
  static_assert(kOwnBytes <= TmaShape::kBarrierBytes);
  KC_HD uint32_t spare() const { return barriers() + kOwnBytes; }

  // What is left for the epilogue in a block that has kMostSharedBytes. It is aligned as the stages are.
  static constexpr int kFreeBytes =
      TmaShape::kMostSharedBytes - kStages * kStageBytes - 2 * TmaShape::kSwizzleBytes;
  KC_HD static uint32_t free_memory() {
    return aligned_shared_memory() + kStages * kStageBytes + TmaShape::kSwizzleBytes;
  }

  // For one thread, as Ring::init. A stage is refilled after `readers` arrivals.
  KC_HD void init(const TmaOperands& operands, uint32_t readers) const {
    prefetch(operands.a);
    prefetch(operands.b);
#pragma unroll
    for (int stage = 0; kForwards && stage < kStages; ++stage) fetched(stage).init(kWarpThreads);
    constexpr uint32_t kForScales = kForwards ? kForwardingWarps * (kSplitsB ? 2 : 1) : kScaled ? kWarpThreads : 0;
    // Of a tcgen05 pair's second block, only the warps that apply f32 scales wait for a full stage.
    ring_.init(counts_bytes() || !kScaled ? 1 + kForScales : kForScales, readers);
  }

  // The producer's whole life, for one warp. It runs ahead into the next pass as soon as stages are free.
  template <class Schedule>
  KC_HD void produce(const TmaOperands& maps, const GemmOperands& operands, const Schedule& schedule) {
    if (!kScaled && !elect_one()) return;
    schedule([&](const auto& pass, const auto& /*make_epilogue*/) {
      const TmaOperands& own_maps = Form::kOperandsByPass ? *pass.maps : maps;
      const GemmOperands& own = Form::kOperandsByPass ? *pass.operands : operands;
      if constexpr (kScaled) {
        produce_with_scales(own_maps, own, pass);
      } else if constexpr (Form::kIm2col) {
        produce_windows(own_maps, own, pass, pass.walk());
      } else {
#pragma unroll 1
        for (int step = pass.first_step; step < pass.first_step + pass.steps; ++step, ring_.advance()) {
          ring_.await_empty();
          load_values(own_maps, own, pass, step);
        }
      }
    });
    if constexpr (kScaled) asm volatile("cp.async.wait_all;" ::: "memory");
    // The block must outlive the other's arrivals at its barriers.
#pragma unroll 1
    for (int i = 0; is_paired() && i < kStages; ++i, ring_.advance()) ring_.await_empty();
  }

  // The whole life of that one of the forwarding warps.
  template <class Schedule>
  KC_HD void forward_scales(int index, const Schedule& schedule) {
    schedule([&](const TmaPass& pass, const auto& /*make_epilogue*/) {
#pragma unroll 1
      for (int step = 0; step < pass.steps; ++step, ring_.advance()) {
        fetched(ring_.index()).wait(ring_.parity());
        if constexpr (Scales::kDecodes) {
          scales().decode(index);
        } else {
          // cp.async wrote them through the generic proxy, and tcgen05.cp reads through the async proxy.
          asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
        }
        arrive_for_warp(ring_.full());
      }
    });
  }

  // For a whole warp, which arrives once. In a tcgen05 pair, it does so in the block that starts the products.
  KC_HD static void arrive_for_warp(Mbarrier barrier) {
    __syncwarp();
    if (!elect_one()) return;
    if constexpr (kSplitsB) {
      barrier.arrive_in(0);
    } else {
      barrier.arrive();
    }
  }

 private:
  KC_HD static uint32_t aligned_shared_memory() {
    return (dynamic_shared_address() + TmaShape::kSwizzleBytes - 1) & ~uint32_t{TmaShape::kSwizzleBytes - 1};
  }

  KC_HD static void prefetch(const TensorMap& map) {
    asm volatile("prefetch.tensormap [%0];" ::"l"(&map) : "memory");
  }

  KC_HD static bool counts_bytes() { return !kSplitsB || rank() == 0; }

  KC_HD uint32_t barriers() const { return first_stage_ + kStages * kStageBytes; }
  KC_HD Mbarrier fetched(uint32_t stage) const {
    return {barriers() + Ring<kStages>::kBytes + stage * Mbarrier::kBytes};
  }

  KC_HD void load_values(const TmaOperands& maps, const GemmOperands& operands, const TmaPass& pass,
                         int step) const {
    load_values(maps, operands, pass, step, pass.layer,
                [&] { load_rows<false>(a(), maps.a, operands.a, step, pass.row, TmaShape::kRows, pass.layer); });
  }

  // `walk` goes through the steps of each tap of the windows. A layer of b is a tap.
  template <class Walk>
  KC_HD void produce_windows(const TmaOperands& maps, const GemmOperands& operands, const TmaPass& pass,
                             Walk walk) {
#pragma unroll 1
    for (int left = pass.steps; left > 0; --left, ring_.advance(), walk.advance()) {
      ring_.await_empty();
      load_values(maps, operands, pass, walk.step(), walk.tap(), [&] {
        walk.template load<kSplitsB>(a(), maps.a, kSplitsB ? ring_.full().address_in(0) : ring_.full().address);
      });
    }
  }

  template <class LoadA>
  KC_HD void load_values(const TmaOperands& maps, const GemmOperands& operands, const TmaPass& pass, int step,
                         int layer, const LoadA& load_a) const {
    const bool transposed = Form::kTransposes && operands.b.transposed;
    const int columns = width(operands);
    const int half = columns / 2;
    const auto loaded = [&](int rows) {
      return transposed ? (rows + TmaShape::kBoxSide - 1) & -TmaShape::kBoxSide : rows;
    };
    if constexpr (!kSplitsB) {
      ring_.full().arrive_expecting((TmaShape::kRows + loaded(columns)) * TmaShape::kStepBytes);
    } else if (counts_bytes()) {
      ring_.full().arrive_expecting(2 * (TmaShape::kRows + loaded(half)) * TmaShape::kStepBytes);
    }
    load_a();

    // `rows` of the tile's b from `first` on, which go to `place` among the stage's.
    const auto load_b = [&](auto multicast, int first, int rows, int place) {
      const bool is_gate = Form::kGateInTile && first > 0;
      load_rows<decltype(multicast)::kValue>(b() + place * TmaShape::kStepBytes, is_gate ? *pass.gate_map : maps.b,
                                             is_gate ? *pass.gate : operands.b, step,
                                             pass.column + (Form::kGateInTile ? 0 : first), rows, layer);
    };
    if constexpr (kSplitsB) {
      load_b(Chosen<false>{}, rank() * half, half, 0);
    } else if (is_paired()) {
      const int cut = loaded(half);
      load_b(Chosen<true>{}, rank() * cut, rank() == 0 ? cut : columns - cut, rank() * cut);
    } else if constexpr (Form::kGateInTile) {
      load_b(Chosen<false>{}, 0, kHalf, 0);
      load_b(Chosen<false>{}, kHalf, kHalf, kHalf);
    } else {
      load_b(Chosen<false>{}, 0, columns, 0);
    }
  }

  // An operand that the whole batch shares has one layer.
  template <bool Multicast>
  KC_HD void load_rows(uint32_t to, const TensorMap& map, const GemmOperand& x, int step, int row, int rows,
                       int layer) const {
    if (!Form::kDigits && x.values.matrix_bytes == 0) layer = 0;
    if (Form::kTransposes && x.transposed) {
#pragma unroll
      for (int first = 0; first < numerics::greater(Columns, TmaShape::kRows); first += TmaShape::kBoxSide) {
        if (first >= rows) break;
        load_box<Multicast>(to + first * TmaShape::kStepBytes, map, 2 * (row + first), step * TmaShape::kBoxSide,
                            layer);
      }
    } else {
      load_box<Multicast>(to, map, step * TmaShape::kStepBytes, row, layer);
    }
  }

  // NOLINTBEGIN(bugprone-branch-clone): the check does not read the text of inline assembly.
  template <bool Multicast>
  KC_HD void load_box(uint32_t to, const TensorMap& map, int x, int y, int z) const {
#define KC_LOAD_BOX(modifier, barrier, receivers)                                                          \
  asm volatile("cp.async.bulk.tensor.3d.shared::cluster.global.tile.mbarrier::complete_tx::bytes" modifier \
               " [%0], [%1, {%2, %3, %4}], [%5]" receivers ";" ::"r"(to),                                  \
               "l"(&map), "r"(x), "r"(y), "r"(z), "r"(barrier), "h"(uint16_t{0b11})                        \
               : "memory")
    if constexpr (kSplitsB) {
      KC_LOAD_BOX(".cta_group::2", ring_.full().address_in(0), "");
    } else if constexpr (Multicast) {
      KC_LOAD_BOX(".multicast::cluster", ring_.full().address, ", %6");
    } else {
      KC_LOAD_BOX("", ring_.full().address, "");
    }
#undef KC_LOAD_BOX
  }
  // NOLINTEND(bugprone-branch-clone)

  // Each block of a pair needs the scales of all of b.
  KC_HD void produce_with_scales(const TmaOperands& maps, const GemmOperands& operands, const TmaPass& pass) {
    using A = typename Form::A;
    using B = typename Form::B;
    constexpr int kPart = Scales::kPartColumns;
    const GemmOperand& gate = Form::kGateInTile ? *pass.gate : operands.b;
    const int first = pass.first_step;
    typename Scales::template Copies<A, 0, TmaShape::kRows> of_a(operands.a, pass.layer, pass.row, pass.rows,
                                                                 first);
    typename Scales::template Copies<B, 0, kPart> of_b(operands.b, pass.layer, pass.column, pass.columns, first);
    typename Scales::template Copies<B, kPart, kPart> of_gate(gate, pass.layer, pass.column, pass.columns, first);
    const auto copy_words = [&](int bytes) {
      of_a.start(scales().atom(0), bytes);
      of_b.start(scales().atom(1), bytes);
      if constexpr (Form::kGateInTile) of_gate.start(scales().atom(1), bytes);
    };
#pragma unroll 1
    for (int step = first; step < first + pass.steps; ++step, ring_.advance()) {
      ring_.await_empty();
      if (elect_one()) load_values(maps, operands, pass, step);
      // The last word of E8M0 scales may be cut short. If k is 0, nothing of any word is read.
      const int left = operands.size_k - step * TmaShape::kStepBytes;
      if (left > TmaShape::kStepBytes - A::kBlockK) {
        copy_words(4);
      } else {
        copy_words(Scales::kBlocks == 1 ? 0 : (left + A::kBlockK - 1) / A::kBlockK % Scales::kBlocks);
      }
      const Mbarrier barrier = kForwards ? fetched(ring_.index()) : ring_.full();
      asm volatile("cp.async.mbarrier.arrive.noinc.shared::cta.b64 [%0];" ::"r"(barrier.address) : "memory");
    }
  }

  uint32_t first_stage_;
  Ring<kStages> ring_;
};

// The first two warpgroups hold the sums, and the third gives up registers to them. The kernel must have
// __launch_bounds__ of three warpgroups and one block, or ptxas ignores setmaxnreg.
struct TmaRoles {
  static constexpr int kConsumerWarps = 8;
  static constexpr int kProducerRegisters = 40;
  static constexpr int kConsumerRegisters = 232;
  static_assert(kProducerRegisters + 2 * kConsumerRegisters == 3 * (65536 / (3 * kWarpgroupThreads) / 8 * 8),
                "the warpgroups share out exactly the registers that the block starts with");

  KC_HD static void become_producer() {
    asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(kProducerRegisters));
  }
  KC_HD static void become_consumer() {
    asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(kConsumerRegisters));
  }
};

}  // namespace kernelc::cuda
