// FP8 and FP4 weights on sm_100. One thread loads, and one starts the products. Eight warps widen each run of the
// weights into a slot of tensor memory, from where it is multiplied while they widen the next. Under scales that
// change along k, a slot also has its run's sums, which those warps then scale and add in registers.
#pragma once

#include "backends/cuda/device/ptx/tcgen05.cuh"
#include "backends/cuda/ops/linear/weights/pipeline.cuh"

namespace kernelc::cuda {

template <class Tile>
class WeightsTcgen05Loop {
 public:
  using Pipeline = WeightsPipeline<Tile>;
  static constexpr int kRows = Tile::kRows;

  // The whole block must call it, once.
  template <class Schedule>
  KC_HD void run(const Schedule& schedule) {
    const int warp = warp_index();
    const uint32_t allocation = pipeline_.spare() + Slots::kBytes;
    if (warp == kProducerWarp && elect_one()) {
      pipeline_.ring().init(1, 1);
      slots_.init(TmaRoles::kConsumerWarps, 1);
    }
    if (warp == kMultiplierWarp) tcgen05::allocate<tcgen05::kMemoryColumns>(allocation);
    synchronize();
    await_prior_grids();
    asm volatile("ld.shared.b32 %0, [%1];" : "=r"(memory_) : "r"(allocation) : "memory");

    if (warp >= kProducerWarp) {
      TmaRoles::become_producer();
      if (warp == kProducerWarp) {
        if (elect_one()) pipeline_.produce(schedule);
      } else if (warp == kMultiplierWarp && elect_one()) {
        schedule([&](const WeightsOperands& /*operands*/, const MatmulPass& pass, const auto& /*make_epilogue*/) {
          multiply(Tile::steps(pass));
        });
      }
    } else {
      TmaRoles::become_consumer();
      schedule([&](const WeightsOperands& operands, const MatmulPass& pass, const auto& make_epilogue) {
        // A warp takes the sums of 16 of the 32 weights that it can reach.
        const int column = warp % 4 * kWarpThreads + warp / 4 * 16;
        typename Tile::Sums sums = {};
        accumulate(operands.b, pass, warp, column, sums);
        TurnedSums<Tile>(pipeline_.strip()).finish(pass, warp, column, sums, make_epilogue);
      });
    }
    synchronize();
    if (warp == kMultiplierWarp) tcgen05::deallocate<tcgen05::kMemoryColumns>(memory_);
  }

 private:
  using RunScales = typename Tile::RunScales[2];
  static constexpr int kProducerWarp = TmaRoles::kConsumerWarps;
  static constexpr int kMultiplierWarp = kProducerWarp + 1;
  static constexpr bool kPromotes = Tile::B::kScaledInLoop;
  static constexpr int kStepRuns = Tile::kStepK / Tile::kRunK;
  static constexpr int kOwnSlices = Tile::kRunSlices / 2;

  // All sums come first, and then each slot's weights.
  static constexpr int kSliceColumns = tcgen05::kSliceColumns;
  static constexpr int kWeightColumns = Tile::kRunSlices * kSliceColumns;
  static constexpr int kSlots =
      numerics::lesser(tcgen05::kMemoryColumns / (kWeightColumns + (kPromotes ? Tile::kRows : 0)), 3);
  static constexpr int kSumColumns = (kPromotes ? kSlots : 1) * Tile::kRows;
  static_assert(kSlots >= 2 && kSumColumns + kSlots * kWeightColumns <= tcgen05::kMemoryColumns);

  // A slot is full once it is widened, and empty once it is multiplied.
  using Slots = Ring<kSlots>;
  static_assert(Slots::kBytes + sizeof(uint32_t) <= Pipeline::kSpareBytes);

  KC_HD static void synchronize() {
    __syncwarp();
    tcgen05::fence_before_sync();
    __syncthreads();
    tcgen05::fence_after_sync();
  }

  KC_HD uint32_t sums_of(const Slots& slot) const { return memory_ + (kPromotes ? slot.index() * Tile::kRows : 0); }
  KC_HD uint32_t widened() const { return memory_ + kSumColumns + slots_.index() * kWeightColumns; }

  // A full slot also says that the warps have read the sums that it overwrites, and its part of the stage.
  KC_HD void multiply(int steps) {
    auto& stages = pipeline_.ring();
#pragma unroll 1
    for (int step = 0; step < steps; ++step, stages.advance()) {
      stages.await_full();
#pragma unroll
      for (int run = 0; run < kStepRuns; ++run, slots_.advance()) {
        slots_.await_full();
        tcgen05::fence_after_sync();
#pragma unroll
        for (int i = 0; i < Tile::kRunSlices; ++i) {
          const int slice = run * Tile::kRunSlices + i;
          tcgen05::multiply_stored<Tile::A::kType, Tile::kRows, false, false>(
              sums_of(slots_), widened() + i * kSliceColumns, pipeline_.panel_of(slice), slice % kStepSlices,
              i > 0 || (!kPromotes && step > 0), 0, 0);
        }
        // In this order, since no arrival may outlive the block, and only the slot's is always awaited.
        if (run == kStepRuns - 1) tcgen05::arrive_when_done(stages.empty());
        tcgen05::arrive_when_done(slots_.empty());
      }
    }
  }

  // A run is awaited only when its slot is next to be widened into, so its product has had time.
  KC_HD void accumulate(const GemmOperand& b, const MatmulPass& pass, int warp, int column,
                        typename Tile::Sums& sums) {
    constexpr int kLag = kSlots - 1;
    const int runs = Tile::steps(pass) * kStepRuns;
    WeightScales<Tile> scales(b, pass, column);
    const int own_weight = warp % 4 * kWarpThreads + lane_index();
    const int own_term = warp / 4 * 2 * kFp4RunK;
    RunScales run_scales{{b, pass, own_weight, own_term}, {b, pass, own_weight, own_term + kFp4RunK}};
    Slots oldest = slots_;
#pragma unroll 1
    for (int run = 0; run < runs + kLag; ++run) {
      if (run < runs) widen_run(warp, static_cast<uint32_t>(run) % kStepRuns, run_scales);
      if (run < kLag) continue;
      oldest.empty().wait(oldest.parity());
      tcgen05::fence_after_sync();
      if constexpr (kPromotes) {
#pragma unroll
        for (int i = 0; i < Tile::kFragments; ++i) scales.add(load(oldest, column, i), sums[i]);
        scales.advance();
      }
      oldest.advance();
    }
    if constexpr (!kPromotes) {
#pragma unroll
      for (int i = 0; i < Tile::kFragments; ++i) sums[i] = load(oldest, column, i);
    }
  }

  KC_HD typename Tile::Fragment load(const Slots& slot, int column, int fragment) const {
    typename Tile::Fragment sums;
    __syncwarp();
    tcgen05::load(sums_of(slot) + (column << 16) + fragment * Tile::Fragment::kColumns, sums);
    return sums;
  }

  // A thread takes one weight, and the first or the second half of the run's slices.
  KC_HD void widen_run(int warp, int run, RunScales& run_scales) {
    auto& stages = pipeline_.ring();
    if (run == 0) stages.await_full();
    const int first_lane = warp % 4 * kWarpThreads;
    const int first_slice = warp / 4 * kOwnSlices;
    const uint32_t to = widened() + (first_lane << 16) + first_slice * kSliceColumns;
    if constexpr (Tile::B::kFp4) {
      widen_fp4(pipeline_.weights() + Tile::fp4_offset(first_lane + lane_index(), first_slice / 2), run_scales, to);
    } else {
      widen_fp8(pipeline_.weights() + (first_lane + lane_index()) * TmaShape::kStepBytes +
                    ((run * Tile::kRunSlices + first_slice) ^ lane_index() % 8) * 16,
                to);
    }
    tcgen05::await_stores();
    tcgen05::fence_before_sync();
    __syncwarp();
    if (elect_one()) slots_.full().arrive();
    slots_.advance();
    if (run == kStepRuns - 1) stages.advance();
  }

  KC_HD static void widen_fp8(uint32_t from, uint32_t to) {
    const auto half = [](uint32_t word, int which) {
      return widen_half<Tile::B::kType, Tile::A::kType>(word, which);
    };
    uint4 slices[kOwnSlices];
#pragma unroll
    for (int i = 0; i < kOwnSlices; ++i) slices[i] = load_shared<uint4>(from ^ i * 16);
    __syncwarp();
#pragma unroll
    for (int i = 0; i < kOwnSlices; ++i) {
      const uint4 bytes = slices[i];
      store_slice(to + i * kSliceColumns, {half(bytes.x, 0), half(bytes.x, 1), half(bytes.y, 0), half(bytes.y, 1)},
                  {half(bytes.z, 0), half(bytes.z, 1), half(bytes.w, 0), half(bytes.w, 1)});
    }
  }

  // Each 16 bytes are two slices.
  KC_HD static void widen_fp4(uint32_t from, RunScales& run_scales, uint32_t to) {
    const uint4 bytes[] = {load_shared<uint4>(from), load_shared<uint4>(from ^ 16)};
    const uint32_t scales[] = {run_scales[0].next(), run_scales[1].next()};
    __syncwarp();
#pragma unroll
    for (int i = 0; i < kOwnSlices; ++i) {
      const int half = i % 2;
      uint32_t first[4];
      uint32_t second[4];
      Tile::Fp4::widen(half == 0 ? bytes[i / 2].x : bytes[i / 2].z, scales[i / 2], half, half, first);
      Tile::Fp4::widen(half == 0 ? bytes[i / 2].y : bytes[i / 2].w, scales[i / 2], half, half, second);
      store_slice(to + i * kSliceColumns, first, second);
    }
  }

  KC_HD static void store_slice(uint32_t address, const uint32_t (&first)[4], const uint32_t (&second)[4]) {
    asm volatile("tcgen05.st.sync.aligned.32x32b.x8.b32 [%0], {%1, %2, %3, %4, %5, %6, %7, %8};" ::"r"(address),
                 "r"(first[0]), "r"(first[1]), "r"(first[2]), "r"(first[3]), "r"(second[0]), "r"(second[1]),
                 "r"(second[2]), "r"(second[3])
                 : "memory");
  }

  Pipeline pipeline_;
  Slots slots_{pipeline_.spare()};
  uint32_t memory_ = 0;
};

}  // namespace kernelc::cuda
