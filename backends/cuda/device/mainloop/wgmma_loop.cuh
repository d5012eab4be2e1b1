// The sm_90 main loop. One warp of the last warpgroup loads, and each of the other two multiplies 64 rows of the
// tile and runs their epilogue, while the stages already fill for the next pass.
#pragma once

#include "backends/cuda/device/ptx/wgmma.cuh"

namespace kernelc::cuda {

template <class Form, int Columns>
class WgmmaLoop {
 public:
  using Pipeline = TmaPipeline<Form, Columns, StageReader::kWgmma>;

  // The whole block must call it, once, and do nothing afterwards. Digits need no `operands`.
  template <class Schedule>
  KC_HD void run(const TmaOperands& maps, const GemmOperands& operands, const Schedule& schedule) {
    const int warp = warp_index();
    if (warp == kConsumerWarps && elect_one())
      pipeline_.init(maps, (Pipeline::is_paired() ? 2 : 1) * kConsumerWarps);
    synchronize_cluster();
    await_prior_grids();
    if (warp >= kConsumerWarps) {
      TmaRoles::become_producer();
      if (warp == kConsumerWarps) {
        pipeline_.produce(maps, operands, schedule);
      } else if constexpr (Pipeline::kForwards) {
        if (warp <= kConsumerWarps + Pipeline::kForwardingWarps)
          pipeline_.forward_scales(warp - kConsumerWarps - 1, schedule);
      }
    } else {
      TmaRoles::become_consumer();
      schedule(
          [&](const TmaPass& pass, const auto& make_epilogue) { consume(warp, operands, pass, make_epilogue); });
    }
  }

 private:
  static constexpr Element kType = Form::A::kType;
  using Sums = WgmmaSums<kType, Columns, Form::B::kType>;
  using Fragment = typename Sums::Fragment;
  static constexpr int kConsumerWarps = TmaRoles::kConsumerWarps;
  static constexpr int kFreshColumns = 128;
  using Fresh = WgmmaSums<kType, kFreshColumns, Form::B::kType>;

  template <class MakeEpilogue>
  KC_HD void consume(int warp, const GemmOperands& operands, const TmaPass& pass,
                     const MakeEpilogue& make_epilogue) {
    const int group_row = warp / 4 * 4 * Fragment::kRows;
    if (group_row >= pass.rows) {
      only_release(pass.steps);
      return;
    }
    const uint32_t offset_a = group_row * TmaShape::kStepBytes;
    const int row = warp * Fragment::kRows;
    Sums sums;
    if constexpr (kType == Element::kInt8 || Form::A::kBytes == 2) {
      with_orientations<Form::kTransposes>(operands.a.transposed, operands.b.transposed, [&](auto a, auto b) {
        accumulate<decltype(a)::kValue, decltype(b)::kValue>(offset_a, pass.steps, pass.columns, sums);
      });
    } else if constexpr (Form::kDigits) {
      accumulate_exactly(offset_a, pass.steps, sums);
    } else {
      with_width(pass.columns, [&]<int Width>() {
        accumulate_promoting<Width>(offset_a, row, pass.steps, operands.size_k < 0, sums);
      });
    }
    if (row < pass.rows) hand_over(make_epilogue(), row, 0, pass.columns, sums.fragments);
  }

  // An instruction's width is a constant, so a narrower tile takes a branch. Its other sums are left undefined.
  template <class Visit>
  KC_HD static void with_width(int columns, const Visit& visit) {
    if constexpr (Pipeline::kNarrows) {
      if (columns <= TmaShape::kNarrowest) return visit.template operator()<TmaShape::kNarrowest>();
      if (columns <= TmaShape::kNarrowed) return visit.template operator()<TmaShape::kNarrowed>();
    }
    visit.template operator()<Columns>();
  }

  // Each warp answers for its own reads of a stage, to each block that fills it.
  KC_HD static void release(Mbarrier empty) {
    __syncwarp();
    if (Pipeline::is_paired()) {
      if (lane_index() < 2) empty.arrive_in(lane_index());
    } else if (lane_index() == 0) {
      empty.arrive();
    }
  }

  // For a warpgroup whose rows are all outside the matrix.
  KC_HD void only_release(int steps) {
    auto& ring = pipeline_.ring();
#pragma unroll 1
    for (; steps > 0; --steps, ring.advance()) {
      ring.await_full();
      release(ring.empty());
    }
  }

  // A step is started before the one before it is awaited, so the tensor cores always have work queued.
  template <bool TransposedA, bool TransposedB>
  KC_HD void accumulate(uint32_t offset_a, int steps, int columns, Sums& sums) {
    auto& ring = pipeline_.ring();
    Mbarrier previous{};
    sums.pin();
#pragma unroll 1
    for (int step = 0; step < steps; ++step, ring.advance()) {
      ring.await_full();
      with_width(columns, [&]<int Width>() {
        sums.template start<kStepSlices, TransposedA, TransposedB, Width>(pipeline_.a() + offset_a, pipeline_.b(),
                                                                          step > 0);
      });
      await_wgmma<1>();
      if (step > 0) release(previous);
      previous = ring.empty();
    }
    await_wgmma<0>();
    sums.pin();
    release(previous);
  }

  // The FP8 accumulators keep 14 bits. So each step, or each block of K if that is shorter, is summed from zero
  // and added on the FP32 units, 128 columns at a time. Meanwhile the tensor cores serve the other warpgroup.
  //
  // `never` is false, which ptxas can't tell. So a wide tile's products seem to build on one another, and share
  // their registers. Otherwise it may give each its own, and spill.
  template <int Width>
  KC_HD void accumulate_promoting(uint32_t offset_a, int row, int steps, bool never, Sums& sums) {
    constexpr int kSlices = Pipeline::kScaled ? Form::A::kBlockK / kSliceBytes : kStepSlices;
    auto& ring = pipeline_.ring();
    sums = {};
    Fresh fresh{};
#pragma unroll 1
    for (; steps > 0; --steps, ring.advance()) {
      ring.await_full();
#pragma unroll
      for (int slice = 0; slice < kStepSlices; slice += kSlices) {
        add_products<kSlices, Width>(offset_a, row, slice, never, fresh, sums);
      }
      release(ring.empty());
    }
  }

  // From `Column` on.
  template <int Slices, int Width, int Column = 0>
  KC_HD void add_products(uint32_t offset_a, int row, int slice, bool never, Fresh& fresh, Sums& sums) {
    constexpr int kWidth = numerics::lesser(kFreshColumns, Width - Column);
    fresh.pin();
    fresh.template start<Slices, false, false, kWidth>(pipeline_.a() + offset_a,
                                                       pipeline_.b() + Column * TmaShape::kStepBytes,
                                                       Columns > kFreshColumns && never, slice);
    const auto add_all = [&](const auto& add) {
      await_wgmma<0>();
      fresh.pin();
#pragma unroll
      for (int i = 0; i < divide_up(kWidth, Fragment::kColumns); ++i) {
        add(fresh.fragments[i], Column + i * Fragment::kColumns, sums.fragments[Column / Fragment::kColumns + i]);
      }
      sums.pin();
    };
    if constexpr (Pipeline::kScaled) {
      const auto scales = pipeline_.scales().block(slice, row);
      add_all([&](const Fragment& part, int first, Fragment& to) { scales.add(part, first, to); });
    } else {
      add_all([](const Fragment& part, int /*first*/, Fragment& to) { to.add(part); });
    }
    if constexpr (Column + kFreshColumns < Width)
      add_products<Slices, Width, Column + kFreshColumns>(offset_a, row, slice, never, fresh, sums);
  }

  // FP8 digits are exact for only 64 terms. So each half of a step is summed from zero and then added on the
  // FP32 units: the first while the second is multiplied, and the second during the other warpgroup's products.
  KC_HD void accumulate_exactly(uint32_t offset_a, int steps, Sums& sums) {
    static_assert(Columns <= 128, "three sets of sums must fit in registers");
    constexpr int kHalf = TmaShape::kStepBytes / 2;
    auto& ring = pipeline_.ring();
    sums = {};
    Sums first;
    Sums second;
#pragma unroll 1
    for (; steps > 0; --steps, ring.advance()) {
      ring.await_full();
      const uint32_t a = pipeline_.a() + offset_a;
      first.pin();
      second.pin();
      first.template start<kStepSlices / 2>(a, pipeline_.b(), false);
      second.template start<kStepSlices / 2>(a + kHalf, pipeline_.b() + kHalf, false);
      await_wgmma<1>();
      promote(first, sums);
      await_wgmma<0>();
      release(ring.empty());
      promote(second, sums);
    }
  }

  KC_HD static void promote(Sums& fresh, Sums& sums) {
    fresh.pin();
#pragma unroll
    for (int i = 0; i < Sums::kFragments; ++i) sums.fragments[i].add(fresh.fragments[i]);
    sums.pin();
  }

  Pipeline pipeline_;
};

}  // namespace kernelc::cuda
