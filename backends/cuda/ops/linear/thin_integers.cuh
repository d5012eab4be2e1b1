// A warp's part of a thin product on the integer units, in the layout of thin_sums.cuh.
//
// Each lane keeps a RunningSum for each of its rows and each vector, so no finite data is ever rejected.
#pragma once

#include "backends/cuda/ops/linear/thin_sums.cuh"
#include "numerics/exact/running_sum.hpp"

namespace kernelc::cuda {

template <int Vectors>
class IntegerSums {
 public:
  using Terms = Segment<Vectors>;

  KC_HD explicit IntegerSums(int64_t /*terms*/) {}

  // Each warp turns one vector into limbs, which replace its terms. The whole block must call it.
  KC_HD static void prepare(Terms& segment, int vectors) {
    const int vector = warp_index();
    const int chunk = lane_index() / 4;
    if (vector < vectors) {
      double terms[kChunkSteps];
#pragma unroll
      for (int step = 0; step < kChunkSteps; ++step) terms[step] = segment.at_step(vector, chunk, step);
      numerics::Limbs limbs[kChunkSteps];
      numerics::to_limbs(terms, limbs);
      Exponents exponents;
#pragma unroll
      for (int step = 0; step < kChunkSteps; ++step) {
        segment.at_step(vector, chunk, step) =
            numerics::double_from(numerics::join_words(limbs[step].high, limbs[step].low));
        exponents.of_step[step] = limbs[step].exponent;
      }
      exponents_of(vector, chunk) = exponents;
    }
    __syncthreads();
  }

  KC_HD void add(const ThinChunk& a, Terms& b, int chunk, int vectors) {
    numerics::Limbs rows[2][kChunkSteps];
    numerics::to_limbs(a[0], rows[0]);
    numerics::to_limbs(a[1], rows[1]);
#pragma unroll
    for (int vector = 0; vector < Vectors; ++vector) {
      if (vector > 0 && vector >= vectors) break;
      const Exponents exponents = exponents_of(vector, chunk);
      numerics::Limbs limbs[kChunkSteps];
#pragma unroll
      for (int step = 0; step < kChunkSteps; ++step) {
        const numerics::WordPair words = numerics::words_of(b.at_step(vector, chunk, step));
        limbs[step] = {static_cast<int32_t>(words.high), static_cast<int32_t>(words.low), exponents.of_step[step]};
      }
      sums_[0][vector].add_group(rows[0], limbs);
      sums_[1][vector].add_group(rows[1], limbs);
    }
  }

  KC_HD void end_segment(Terms& /*b*/, int /*vectors*/) {}

  // The whole warp must call it. False if an infinity decides the sum.
  KC_HD bool result(int i, double& sum) const {
    const numerics::RunningSum* row = sums_[i / 2];
    numerics::RunningSum total = row[0];
    if constexpr (Vectors == 1) {
      for (int apart = 1; apart < 4; apart *= 2) total.merge(from_lane_xor(total, apart));
    } else {
      row += i % 2;
      total = exchanged(exchanged(row[0], row[4], 2), exchanged(row[2], row[6], 2), 1);
    }
    sum = total.rounded();
    return !total.met_infinity();
  }

 private:
  struct alignas(16) Exponents {
    int32_t of_step[kChunkSteps];
  };

  // This lane's. They are written only while no warp multiplies, so both segments share them.
  KC_HD static Exponents& exponents_of(int vector, int chunk) {
    __shared__ Exponents all[Vectors][kSegmentChunks][4];
    return all[vector][chunk][lane_index() % 4];
  }

  // Of two lanes that are `apart`, the lower gets the total of their first sums, and the other of their second.
  KC_HD static numerics::RunningSum exchanged(numerics::RunningSum first, numerics::RunningSum second, int apart) {
    const bool is_lower = (lane_index() & apart) == 0;
    numerics::RunningSum kept = is_lower ? first : second;
    kept.merge(from_lane_xor(is_lower ? second : first, apart));
    return kept;
  }

  numerics::RunningSum sums_[2][Vectors];
};

}  // namespace kernelc::cuda
