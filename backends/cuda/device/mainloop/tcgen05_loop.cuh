// The sm_100 main loop. One warp loads and one thread starts the products. The sums are in tensor memory, in two
// buffers, so that eight warps run one pass's epilogue while the next pass is multiplied.
//
// The tensor cores apply E8M0 scales themselves. With f32 scales each step has a buffer, and those warps scale it
// and keep the running sums.
#pragma once

#include "backends/cuda/device/mainloop/block_scales.cuh"
#include "backends/cuda/device/ptx/tcgen05.cuh"

namespace kernelc::cuda {

template <class Form, int Columns>
class Tcgen05Loop {
 public:
  KC_HD Tcgen05Loop() : buffers_(pipeline_.spare()) {}

  // The whole block must call it, once. Digits need no `operands`.
  template <class Schedule>
  KC_HD void run(const TmaOperands& maps, const GemmOperands& operands, const Schedule& schedule) {
    const int warp = warp_index();
    const uint32_t allocation = pipeline_.spare() + Ring<kBuffers>::kBytes;
    if (warp == kProducerWarp && elect_one()) {
      pipeline_.init(maps, kPromotes ? 1 + kEpilogueWarps * kWarpThreads : 1);
      buffers_.init(1, kEpilogueWarps * kWarpThreads);
    }
    if (warp == kMultiplierWarp) tcgen05::allocate<kAllocatedColumns>(allocation);
    synchronize();
    asm volatile("ld.shared.b32 %0, [%1];" : "=r"(memory_) : "r"(allocation) : "memory");
    await_prior_grids();

    if (warp == kProducerWarp) {
      pipeline_.produce(maps, operands, schedule);
    } else if (warp == kMultiplierWarp) {
      const tcgen05::Transposes transposes{Form::kTransposes && operands.a.transposed,
                                           Form::kTransposes && operands.b.transposed};
      if (elect_one()) {
        schedule([&](const TmaPass& pass, const auto& /*make_epilogue*/) { multiply(pass.steps, transposes); });
      }
    } else {
      schedule([&](const TmaPass& pass, const auto& make_epilogue) { finish(warp, pass, make_epilogue); });
    }
    synchronize();
    if (warp == kMultiplierWarp) tcgen05::deallocate<kAllocatedColumns>(memory_);
  }

 private:
  static constexpr bool kScaled = Form::A::kScale == ScaleType::kE8m0;
  using Pipeline = TmaPipeline<Form, Columns, kScaled>;
  static constexpr bool kPromotes = Pipeline::kScaled && !kScaled;
  using Fragment = SumFragment<typename SumOf<Form::A::kType>::Type, 8>;

  static constexpr int kEpilogueWarps = 8;
  static constexpr int kProducerWarp = kEpilogueWarps;
  static constexpr int kMultiplierWarp = kEpilogueWarps + 1;
  static_assert(kTcgen05Threads == (kEpilogueWarps + 2) * kWarpThreads);

  // Scales follow the sums. Each stage has its own, since nothing orders a copy after an earlier product but the
  // stage's barriers. Beside 256 columns of sums, they leave no room for a second buffer.
  static constexpr int kStageScaleColumns = 4 * tcgen05::kAtomColumns;
  static constexpr int kScaleColumns = kScaled ? Pipeline::kStages * kStageScaleColumns : 0;
  static constexpr int kBuffers =
      numerics::lesser((tcgen05::kMemoryColumns - kScaleColumns) / Columns, kPromotes ? 4 : 2);
  static constexpr int kAllocatedColumns = kScaled ? tcgen05::kMemoryColumns : kBuffers * Columns;
  static_assert(Ring<kBuffers>::kBytes + sizeof(uint32_t) <= Pipeline::kSpareBytes);

  KC_HD static void synchronize() {
    __syncwarp();
    tcgen05::fence_before_sync();
    __syncthreads();
    tcgen05::fence_after_sync();
  }

  KC_HD uint32_t sums() const { return memory_ + buffers_.index() * Columns; }

  KC_HD void multiply(int steps, tcgen05::Transposes transposes) {
    auto& stages = pipeline_.ring();
#pragma unroll 1
    for (int step = 0; step < steps; ++step, stages.advance()) {
      const bool starts = kPromotes || step == 0;
      if (starts) buffers_.await_empty();
      stages.await_full();
      tcgen05::fence_after_sync();
      multiply_stage(!starts, transposes);
      tcgen05::arrive_when_done(stages.empty());
      if (kPromotes || step == steps - 1) {
        tcgen05::arrive_when_done(buffers_.full());
        buffers_.advance();
      }
    }
  }

  KC_HD void multiply_stage(bool accumulate, tcgen05::Transposes transposes) {
    const uint32_t scales_b = memory_ + kBuffers * Columns + pipeline_.ring().index() * kStageScaleColumns;
    const uint32_t scales_a = scales_b + 2 * tcgen05::kAtomColumns;
    if constexpr (kScaled) {
      // cp.async wrote them, through the generic proxy.
      asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
      tcgen05::copy_scales(scales_a, pipeline_.scales_a());
#pragma unroll
      for (int i = 0; i < Columns / TmaShape::kAtomRows; ++i) {
        tcgen05::copy_scales(scales_b + i * tcgen05::kAtomColumns, pipeline_.scales_b() + i * TmaShape::kAtomBytes);
      }
    }
#pragma unroll
    for (int slice = 0; slice < kStepSlices; ++slice) {
      tcgen05::multiply<Form::A::kType, Columns, Form::B::kType, kScaled>(
          sums(), pipeline_.a(), pipeline_.b(), slice, accumulate || slice > 0, scales_a, scales_b, transposes);
    }
  }

  // A warp takes 16 of the 32 rows that it can reach.
  template <class MakeEpilogue>
  KC_HD void finish(int warp, const TmaPass& pass, const MakeEpilogue& make_epilogue) {
    const int row = warp % 4 * kWarpThreads + warp / 4 * Fragment::kRows;
    if constexpr (kPromotes) {
      Fragment totals[Columns / Fragment::kColumns] = {};
#pragma unroll 1
      for (int step = 0; step < pass.steps; ++step) promote(row, row < pass.rows, totals);
      if (row < pass.rows) hand_over(make_epilogue(), row, 0, pass.columns, totals);
    } else {
      await_buffer();
      if (row < pass.rows) drain(row, pass.columns, make_epilogue());
      release_buffer();
    }
  }

  // An epilogue with a scaled output needs 128 columns at once.
  template <class Epilogue>
  KC_HD void drain(int row, int columns, const Epilogue& epilogue) const {
    constexpr int kCount = Form::kDigits ? 1 : 2;
#pragma unroll 1
    for (int column = 0; column < columns; column += kCount * Fragment::kColumns) {
      Fragment fragments[kCount];
#pragma unroll
      for (int i = 0; i < kCount; ++i) load(row, column + i * Fragment::kColumns, fragments[i]);
      hand_over(epilogue, row, column, columns, fragments);
    }
  }

  template <int Count>
  KC_HD void promote(int row, bool inside, Fragment (&totals)[Count]) {
    auto& stages = pipeline_.ring();
    stages.await_full();
    const StageScales<Form> scales(pipeline_.scales_a(), pipeline_.scales_b(), row, 0);
    await_buffer();
    if (inside) {
#pragma unroll
      for (int i = 0; i < Count; ++i) {
        Fragment fresh;
        load(row, i * Fragment::kColumns, fresh);
        scales.add(fresh, i * Fragment::kColumns, totals[i]);
      }
    }
    release_buffer();
    stages.empty().arrive();
    stages.advance();
  }

  KC_HD void load(int row, int column, Fragment& fragment) const {
    __syncwarp();
    tcgen05::load(sums() + (row << 16) + column, fragment);
  }

  KC_HD void await_buffer() const {
    buffers_.await_full();
    tcgen05::fence_after_sync();
  }

  KC_HD void release_buffer() {
    tcgen05::fence_before_sync();
    buffers_.empty().arrive();
    buffers_.advance();
  }

  Pipeline pipeline_;
  Ring<kBuffers> buffers_;
  uint32_t memory_ = 0;
};

}  // namespace kernelc::cuda
