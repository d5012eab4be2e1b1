// The sm_100 main loop. One warp loads and one thread starts the products. The sums are in tensor memory. Eight
// warps move a pass's sums to registers, and run its epilogue while the next pass is multiplied.
//
// The tensor cores apply E8M0 scales themselves. With f32 scales each step has a buffer, and those warps scale it
// and keep the running sums.
//
// With 2 `Blocks` the kernel must be launched in pairs, and the first block's thread multiplies for both.
#pragma once

#include "backends/cuda/device/ptx/tcgen05.cuh"

namespace kernelc::cuda {

template <class Form, int Columns, int Blocks>
class Tcgen05Loop {
 public:
  using Pipeline = TmaPipeline<Form, Columns, Blocks == 2 ? StageReader::kTcgen05Pair : StageReader::kTcgen05>;

  KC_HD Tcgen05Loop() : buffers_(pipeline_.spare()) {}

  // The whole block must call it, once. Digits need no `operands`.
  template <class Schedule>
  KC_HD void run(const TmaOperands& maps, const GemmOperands& operands, const Schedule& schedule) {
    const int warp = warp_index();
    const uint32_t allocation = pipeline_.spare() + Ring<kBuffers>::kBytes;
    if (warp == kProducerWarp && elect_one()) {
      pipeline_.init(maps, kPromotes ? 1 + kEpilogueWarps : 1);
      buffers_.init(1, Blocks * kEpilogueWarps);
    }
    if constexpr (Blocks == 2) await_cluster_start();
    if (warp == kMultiplierWarp) tcgen05::allocate<tcgen05::kMemoryColumns, Blocks>(allocation);
    synchronize();
    asm volatile("ld.shared.b32 %0, [%1];" : "=r"(memory_) : "r"(allocation) : "memory");
    await_prior_grids();

    if (warp >= kEpilogueWarps) {
      TmaRoles::become_producer();
      feed(warp, maps, operands, schedule);
    } else {
      TmaRoles::become_consumer();
      schedule([&](const TmaPass& pass, const auto& make_epilogue) { finish(warp, pass, make_epilogue); });
    }
    synchronize();
    if (warp == kMultiplierWarp) tcgen05::deallocate<tcgen05::kMemoryColumns, Blocks>(memory_);
  }

 private:
  static constexpr bool kScaled = Pipeline::kForwards;
  static constexpr bool kPromotes = Pipeline::kScaled && !kScaled;
  using Fragment = SumFragment<typename SumOf<Form::A::kType>::Type, 8>;
  static constexpr int kFragments = Columns / Fragment::kColumns;

  static constexpr int kEpilogueWarps = TmaRoles::kConsumerWarps;
  static constexpr int kProducerWarp = kEpilogueWarps;
  static constexpr int kMultiplierWarp = kEpilogueWarps + 1;
  static constexpr int kForwardingWarp = kEpilogueWarps + 2;

  // Scales follow the sums. Each stage has its own, since nothing orders a copy after an earlier product but the
  // stage's barriers. Beside 256 columns of sums, they leave no room for a second buffer.
  static constexpr int kStageScaleColumns = 4 * tcgen05::kAtomColumns;
  static constexpr int kScaleColumns = kScaled ? Pipeline::kStages * kStageScaleColumns : 0;
  static constexpr int kBuffers =
      numerics::lesser((tcgen05::kMemoryColumns - kScaleColumns) / Columns, kPromotes ? 4 : 2);
  static_assert(Ring<kBuffers>::kBytes + sizeof(uint32_t) <= Pipeline::kSpareBytes);

  KC_HD static void synchronize() {
    __syncwarp();
    tcgen05::fence_before_sync();
    if constexpr (Blocks == 2) {
      synchronize_cluster();
    } else {
      __syncthreads();
    }
    tcgen05::fence_after_sync();
  }

  KC_HD uint32_t sums() const { return memory_ + buffers_.index() * Columns; }

  // The roles of the last warpgroup.
  template <class Schedule>
  KC_HD void feed(int warp, const TmaOperands& maps, const GemmOperands& operands, const Schedule& schedule) {
    if (warp == kProducerWarp) {
      pipeline_.produce(maps, operands, schedule);
    } else if (warp == kMultiplierWarp) {
      const tcgen05::Transposes transposes{Form::kTransposes && operands.a.transposed,
                                           Form::kTransposes && operands.b.transposed};
      if ((Blocks == 1 || Pipeline::rank() == 0) && elect_one()) {
        schedule([&](const TmaPass& pass, const auto& /*make_epilogue*/) {
          multiply(pass.steps, Pipeline::width(operands), transposes);
        });
      }
    } else if constexpr (kScaled) {
      if (warp == kForwardingWarp) pipeline_.forward_scales(0, schedule);
    }
  }

  KC_HD void multiply(int steps, int width, tcgen05::Transposes transposes) {
    auto& stages = pipeline_.ring();
#pragma unroll 1
    for (int step = 0; step < steps; ++step, stages.advance()) {
      const bool starts = kPromotes || step == 0;
      if (starts) buffers_.await_empty();
      stages.await_full();
      tcgen05::fence_after_sync();
      multiply_stage(!starts, width, transposes);
      tcgen05::arrive_when_done<Blocks>(stages.empty());
      if (kPromotes || step == steps - 1) {
        tcgen05::arrive_when_done<Blocks>(buffers_.full());
        buffers_.advance();
      }
    }
  }

  KC_HD void multiply_stage(bool accumulate, int width, tcgen05::Transposes transposes) {
    const uint32_t scales_b = memory_ + kBuffers * Columns + pipeline_.ring().index() * kStageScaleColumns;
    const uint32_t scales_a = scales_b + 2 * tcgen05::kAtomColumns;
    if constexpr (kScaled) {
      const auto scales = pipeline_.scales();
      tcgen05::copy_scales<Blocks>(scales_a, scales.atom(0));
#pragma unroll
      for (int i = 1; i < Pipeline::Scales::kAtoms; ++i)
        tcgen05::copy_scales<Blocks>(scales_b + (i - 1) * tcgen05::kAtomColumns, scales.atom(i));
    }
#pragma unroll
    for (int slice = 0; slice < kStepSlices; ++slice) {
      tcgen05::multiply<Form::A::kType, Columns, Form::B::kType, kScaled, Blocks>(
          sums(), pipeline_.a(), pipeline_.b(), slice, accumulate || slice > 0, scales_a, scales_b, transposes,
          width);
    }
  }

  // A warp takes 16 of the 32 rows that it can reach. It frees the buffer before the epilogue stores anything.
  template <class MakeEpilogue>
  KC_HD void finish(int warp, const TmaPass& pass, const MakeEpilogue& make_epilogue) {
    const int row = warp % 4 * kWarpThreads + warp / 4 * Fragment::kRows;
    if (row >= pass.rows) return only_release(pass.steps);
    Fragment totals[kFragments] = {};
    if constexpr (kPromotes) {
#pragma unroll 1
      for (int step = 0; step < pass.steps; ++step) promote(row, totals);
    } else {
      await_buffer();
#pragma unroll
      for (int i = 0; i < kFragments; ++i) load(row, i * Fragment::kColumns, totals[i]);
      release_buffer();
    }
    hand_over(make_epilogue(), row, 0, pass.columns, totals);
    __syncwarp();
  }

  // For a warp whose rows are all outside the matrix.
  KC_HD void only_release(int steps) {
#pragma unroll 1
    for (int step = 0; step < (kPromotes ? steps : 1); ++step) {
      if constexpr (kPromotes) pipeline_.ring().await_full();
      await_buffer();
      release_buffer();
      if constexpr (kPromotes) release_stage();
    }
  }

  KC_HD void promote(int row, Fragment (&totals)[kFragments]) {
    // Two of these in flight leave room beside 256 columns of totals.
    using Fresh = SumFragment<float, 4>;
    pipeline_.ring().await_full();
    const auto scales = pipeline_.scales().block(0, row);
    await_buffer();
#pragma unroll
    for (int column = 0; column < Columns; column += Fresh::kColumns) {
      Fresh fresh;
      load(row, column, fresh);
      if (column == Columns - Fresh::kColumns) release_buffer();
      scales.add(fresh, column, totals[column / Fragment::kColumns]);
    }
    release_stage();
  }

  template <class Part>
  KC_HD void load(int row, int column, Part& fragment) const {
    tcgen05::load(sums() + (row << 16) + column, fragment);
  }

  KC_HD void await_buffer() const {
    buffers_.await_full();
    __syncwarp();
    tcgen05::fence_after_sync();
  }

  KC_HD void release_buffer() {
    tcgen05::fence_before_sync();
    Pipeline::arrive_for_warp(buffers_.empty());
    buffers_.advance();
  }

  // Each block has its own copy of the scales.
  KC_HD void release_stage() {
    auto& stages = pipeline_.ring();
    __syncwarp();
    if (elect_one()) stages.empty().arrive();
    stages.advance();
  }

  Pipeline pipeline_;
  Ring<kBuffers> buffers_;
  uint32_t memory_ = 0;
};

}  // namespace kernelc::cuda
