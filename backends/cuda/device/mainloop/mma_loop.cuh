// The mma.sync main loop: one block multiplies one tile, for any operand type, loaders and epilogue.
//
// cp.async keeps all stages but one in flight. Each step is two slices of 32 bytes, and one slice's fragments are
// read while the other's are multiplied, across the step's only barrier too.
#pragma once

#include "backends/cuda/device/mainloop/fragment.cuh"
#include "backends/cuda/device/mainloop/mma_operands.cuh"

namespace kernelc::cuda {

// A warp's place in its block's tile, and its sums.
template <class Sum, class Shape>
struct WarpTile {
  static constexpr int kBands = Shape::kWarpRows / 16;
  static constexpr int kBlocksAcross = Shape::kWarpColumns / 8;
  static constexpr uint32_t kSliceBytes = kStepBytes / 2;
  using Band = SumFragment<Sum, kBlocksAcross>;

  KC_HD WarpTile() {
    // Neighbouring warps have different schedulers, so a product with few rows still uses them all.
    constexpr int kWarpsAcross = Shape::kColumns / Shape::kWarpColumns;
    const int warp = warp_index();
    row = warp / kWarpsAcross * Shape::kWarpRows;
    column = warp % kWarpsAcross * Shape::kWarpColumns;
  }

  // Visits each band and block. Back and forth, so that each instruction shares an operand with the one before.
  template <class Visit>
  KC_HD static void for_each_block(const Visit& visit) {
#pragma unroll
    for (int i = 0; i < kBands; ++i) {
#pragma unroll
      for (int iteration = 0; iteration < kBlocksAcross; ++iteration)
        visit(i, i % 2 == 0 ? iteration : kBlocksAcross - 1 - iteration);
    }
  }

  int row;
  int column;
};

// Reads the fragments of one slice of `Count` times 16 rows. `start` is where the lane starts in the first slice.
template <class Operand, int Count>
KC_HD void read_fragments(uint32_t rows, uint32_t start, int half, typename Operand::Fragment (&fragments)[Count]) {
#pragma unroll
  for (int i = 0; i < Count; ++i) {
    fragments[i] = Operand::load(rows + (start ^ half * kStepBytes / 2) + 16 * i * kStepBytes);
  }
}

// What a warp does with the stages, for two operands of one type with k contiguous. Any *product* has these
// members.
template <class Operand, class Shape>
struct PlainProduct : WarpTile<typename Operand::Sum, Shape> {
  using Place = WarpTile<typename Operand::Sum, Shape>;
  using Band = typename Place::Band;

  struct Slice {
    typename Operand::Fragment a[Place::kBands];
    typename Operand::Fragment b[Place::kBlocksAcross / 2];
  };

  // Calls visit(read), where read(stage, half) gives that Slice.
  template <class Visit>
  KC_HD void with_reader(const Visit& visit) const {
    visit([&](uint32_t stage, int half) {
      Slice slice;
      read_fragments<Operand>(stage + this->row * kStepBytes, Operand::offset_a(lane_index()), half, slice.a);
      read_fragments<Operand>(stage + Shape::kBytesOfA + this->column * kStepBytes, Operand::offset_b(lane_index()),
                              half, slice.b);
      return slice;
    });
  }

  // It is called for half 0 and then half 1 of each step.
  KC_HD void multiply(const Slice& slice, int half, Band (&bands)[Place::kBands]) {
#pragma unroll
    for (Band& band : fresh) {
      if (half == 0) band = {};
    }
    Place::for_each_block([&](int i, int j) {
      Operand::multiply((Operand::kPromotes ? fresh : bands)[i].blocks[j], slice.a[i], slice.b[j / 2], j % 2);
    });
#pragma unroll
    for (int i = 0; i < Place::kBands; ++i) {
      if (Operand::kPromotes && half == 1) bands[i].add(fresh[i]);
    }
  }

  Band fresh[Place::kBands];
};

template <class Product, class Shape, class LoaderA, class LoaderB>
class MmaLoop {
 public:
  KC_HD MmaLoop(const LoaderA& a, const LoaderB& b, const Product& product = {})
      : a_(a), b_(b), product_(product), stages_(dynamic_shared_address()) {}

  // `rows` and `columns` of the tile lie inside the matrix. The whole block must call it, once. No stage is in use
  // when it returns, so another loop may start at once. make_epilogue() is called when the sums are complete, so
  // that the epilogue holds no registers until then.
  template <class Count, class MakeEpilogue>
  KC_HD void run(Count steps, int rows, int columns, const MakeEpilogue& make_epilogue) {
#pragma unroll 1
    for (int stage = 0; stage < Shape::kStages - 1; ++stage) load_step(stage * Shape::kStageBytes, stage < steps);
    await_step();
    if (product_.row >= rows || product_.column >= columns) {
      only_load(steps);
      return;
    }
    Band bands[kBands] = {};
    if (steps > 0) product_.with_reader([&](const auto& read) { accumulate(steps, read, bands); });
    const auto epilogue = make_epilogue();
#pragma unroll 1
    for (int row = product_.row; row < numerics::lesser(rows, product_.row + Shape::kWarpRows); row += 16) {
      const Band first[] = {bands[0]};
      hand_over(epilogue, row, product_.column, columns, first);
      shift_down(bands);
    }
  }

 private:
  using Band = typename Product::Band;
  static constexpr int kBands = Product::kBands;
  static constexpr uint32_t kLastStage = Shape::kSharedBytes - Shape::kStageBytes;

  KC_HD static uint32_t stage_after(uint32_t stage) { return stage == kLastStage ? 0 : stage + Shape::kStageBytes; }

  // Past the last step it commits an empty group, so that await_step can always count alike.
  KC_HD void load_step(uint32_t stage, bool exists) {
    if (exists) {
      a_.load_step(stages_ + stage);
      b_.load_step(stages_ + stage + Shape::kBytesOfA);
    }
    commit_copies();
  }

  // Warps arrive from two loops, which __syncthreads() does not allow.
  KC_HD static void await_step() {
    await_copies<Shape::kStages - 2>();
    asm volatile("barrier.sync 0;" ::: "memory");
  }

  // For a warp whose tile is wholly outside the matrix.
  template <class Count>
  KC_HD void only_load(Count steps) {
#pragma unroll 1
    for (uint32_t stage = kLastStage; steps > 0; --steps, stage = stage_after(stage)) {
      load_step(stage, steps >= Shape::kStages);
      await_step();
    }
  }

  template <class Count, class Read>
  KC_HD void accumulate(Count steps, const Read& read, Band (&bands)[kBands]) {
    uint32_t spent = kLastStage;
    uint32_t current = 0;
    auto first = read(stages_, 0);
#pragma unroll 1
    for (; steps > 0; --steps) {
      const auto second = read(stages_ + current, 1);
      load_step(spent, steps >= Shape::kStages);
      product_.multiply(first, 0, bands);
      await_step();
      spent = current;
      current = stage_after(current);
      if (steps > 1) first = read(stages_ + current, 0);
      product_.multiply(second, 1, bands);
    }
  }

  LoaderA a_;
  LoaderB b_;
  Product product_;
  uint32_t stages_;
};

}  // namespace kernelc::cuda
