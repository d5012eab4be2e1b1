// FP8 and FP4 weights on sm_90. One thread loads. Each of two warpgroups widens 64 weights in registers and
// multiplies them from there, and one widens while the tensor cores serve the other.
#pragma once

#include "backends/cuda/ops/linear/weights/pipeline.cuh"
#include "backends/cuda/ops/linear/weights/wgmma_products.cuh"

namespace kernelc::cuda {

template <class Tile>
class WeightsWgmmaLoop {
 public:
  using Pipeline = WeightsPipeline<Tile>;
  static constexpr int kRows = Tile::kRows;

  // The whole block must call it, once, and do nothing afterwards.
  template <class Schedule>
  KC_HD void run(const Schedule& schedule) {
    const int warp = warp_index();
    if (warp == kProducerWarp && elect_one()) pipeline_.ring().init(1, TmaRoles::kConsumerWarps);
    __syncthreads();
    await_prior_grids();
    if (warp >= kProducerWarp) {
      TmaRoles::become_producer();
      if (warp == kProducerWarp && elect_one()) pipeline_.produce(schedule);
    } else {
      TmaRoles::become_consumer();
      schedule([&](const WeightsOperands& operands, const MatmulPass& pass, const auto& make_epilogue) {
        Sums sums = {};
        accumulate(operands.b, pass, 16 * warp, sums);
        TurnedSums<Tile>(pipeline_.strip()).finish(pass, warp, 16 * warp, sums, make_epilogue);
      });
    }
  }

 private:
  using Sums = typename Tile::Sums;
  static constexpr int kProducerWarp = TmaRoles::kConsumerWarps;
  static constexpr int kSlices = Tile::kStepK / Tile::kSliceK;

  KC_HD void accumulate(const GemmOperand& b, const MatmulPass& pass, int column, Sums& sums) {
    auto& ring = pipeline_.ring();
    WeightScales<Tile> scales(b, pass, column);
    // The activations keep their order, so a thread needs terms 2 t and 2 t + 8 of a slice, and the one after each.
    // ldmatrix would give it four in a row.
    const uint32_t row = Tile::Fragment::row(0);
    uint32_t offsets[kSlices];
#pragma unroll
    for (int slice = 0; slice < kSlices; ++slice) {
      offsets[slice] = Tile::B::kFp4
                           ? Tile::fp4_offset(column + row, slice / 2)
                           : (column + row) * TmaShape::kStepBytes + (slice ^ row) * 16 + lane_index() % 4 * 2;
      // Or they would be worked out again in each step.
      asm volatile("" : "+r"(offsets[slice]));
    }
    // The four lanes that share two FP4 weights fetch the scales of a run each.
    const int own_term = lane_index() % 4 * kFp4RunK;
    typename Tile::RunScales run_scales[] = {{b, pass, column + Tile::Fragment::row(0), own_term},
                                             {b, pass, column + Tile::Fragment::row(1), own_term}};
#pragma unroll 1
    do {
      ring.await_full();
      uint32_t weights[kSlices][4];
      if constexpr (Tile::B::kFp4) {
        widen_fp4_step(offsets, run_scales, weights);
      } else {
        widen_step(offsets, weights);
      }
      // No conversion may sink below the fence that precedes the products.
#pragma unroll
      for (uint32_t (&words)[4] : weights) asm volatile("" : KC_BLOCK_OPERANDS("+r", words)::"memory");
#pragma unroll
      for (int first = 0; first < kSlices; first += Tile::kRunSlices) {
        if constexpr (Tile::B::kScaledInLoop) {
          Sums fresh;
          multiply(weights, first, false, fresh);
#pragma unroll
          for (int i = 0; i < Tile::kFragments; ++i) scales.add(fresh[i], sums[i]);
          pin_sums(sums);
        } else {
          multiply(weights, first, true, sums);
        }
        scales.advance();
      }
      __syncwarp();
      if (elect_one()) ring.empty().arrive();
      ring.advance();
    } while (scales.terms_left() > 0);
  }

  KC_HD void widen_step(const uint32_t (&offsets)[kSlices], uint32_t (&weights)[kSlices][4]) const {
#pragma unroll
    for (int slice = 0; slice < kSlices; ++slice) {
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        const uint32_t place = pipeline_.weights() + offsets[slice] + i % 2 * TmaShape::kSwizzleBytes + i / 2 * 8;
        weights[slice][i] = widen_two<Tile::B::kType, Tile::A::kType>(load_shared<uint16_t>(place));
      }
    }
  }

  // The thread's terms of a run are in byte t of each of its four words.
  KC_HD void widen_fp4_step(const uint32_t (&offsets)[kSlices], typename Tile::RunScales (&scales)[2],
                            uint32_t (&weights)[kSlices][4]) const {
    const uint32_t own_bytes = 0x40 + lane_index() % 4 * 0x11;
#pragma unroll
    for (int row = 0; row < 2; ++row) {
      const uint32_t fetched = scales[row].next();
#pragma unroll
      for (int slice = 0; slice < kSlices; slice += 2) {
        const auto run = load_shared<uint4>(pipeline_.weights() + offsets[slice] + row * 8 * Tile::kWeightBytes);
        const uint32_t bytes =
            __byte_perm(select_bytes(run.x, run.y, own_bytes), select_bytes(run.z, run.w, own_bytes), 0x5410);
        uint32_t pairs[4];
        Tile::Fp4::widen(bytes, __shfl_sync(kWholeWarp, fetched, slice / 2, 4), 0, 1, pairs);
#pragma unroll
        for (int i = 0; i < 4; ++i) weights[slice + i / 2][i % 2 * 2 + row] = pairs[i];
      }
    }
  }

  // One run, to its end.
  KC_HD void multiply(const uint32_t (&weights)[kSlices][4], int first, bool accumulate, Sums& sums) const {
    constexpr uint64_t kSwizzle128 = uint64_t{1} << 62;
    pin_sums(sums);
    asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
#pragma unroll
    for (int slice = first; slice < first + Tile::kRunSlices; ++slice) {
      start_weights_wgmma<Tile::A::kType>(weights[slice], pipeline_.descriptor_of(slice, kSwizzle128),
                                          accumulate || slice > first, sums);
    }
    asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
    await_wgmma<0>();
    pin_sums(sums);
  }

  Pipeline pipeline_;
};

}  // namespace kernelc::cuda
