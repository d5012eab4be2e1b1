// How a block takes a tile's operands through shared memory, for products on the integer units.
//
// It takes k in stages, and turns each stage's numbers into limbs once, while the next stage loads. `Parts` is 2
// for a complex product, whose stages hold the terms of one part of the result, as FallbackTerms orders them.
#pragma once

#include "backends/cuda/ops/ozaki/linear/fallback_terms.cuh"
#include "backends/cuda/ops/ozaki/linear/rejected.cuh"
#include "numerics/exact/running_sum.hpp"

namespace kernelc::cuda {

// One operand's limbs for a stage, as [term][row].
struct StagedLimbs {
  static constexpr int kTerms = numerics::RunningSum::kGroupTerms;
  // The gap puts 8 terms of 4 rows on different banks.
  static constexpr int kPitch = RejectedTile::kSide + 4;
  using Plane = int32_t[kTerms][kPitch];

  KC_HD void store(int term, int row, const numerics::Limbs& x) {
    high[term][row] = x.high;
    low[term][row] = x.low;
    exponent[term][row] = x.exponent;
  }

  KC_HD numerics::Limbs at(int term, int row) const {
    return {high[term][row], low[term][row], exponent[term][row]};
  }

  // Four rows, from a multiple of 4 on.
  KC_HD static void load(const Plane& plane, int term, int row, int32_t (&words)[4]) {
    const int4 four = *reinterpret_cast<const int4*>(&plane[term][row]);
    memcpy(words, &four, sizeof words);
  }
  KC_HD void load(int term, int row, numerics::Limbs (&limbs)[4]) const {
    int32_t words[3][4];
    load(high, term, row, words[0]);
    load(low, term, row, words[1]);
    load(exponent, term, row, words[2]);
#pragma unroll
    for (int i = 0; i < 4; ++i) limbs[i] = {words[0][i], words[1][i], words[2][i]};
  }

  alignas(16) Plane high;
  Plane low;
  Plane exponent;
};

// A thread's part in staging an operand: two terms of two rows. Neighbouring threads read neighbouring addresses,
// whichever way the operand lies. Terms are real ones, and a thread's all have one parity.
template <int Parts>
class LimbStager {
 public:
  // The operand's columns in a stage.
  static constexpr int kColumns = StagedLimbs::kTerms / Parts;

  KC_HD LimbStager(const Matrices& x, int64_t matrix, int64_t first_row, int rows)
      : x_(x),
        row_(static_cast<int>(x.rows_are_closer() ? threadIdx.x % kRowsApart : threadIdx.x / kTermsApart)),
        term_(static_cast<int>(x.rows_are_closer() ? threadIdx.x / kRowsApart : threadIdx.x % kTermsApart)),
        rows_(rows),
        first_(x.at(matrix, first_row + row_, term_ / Parts) + term_ % Parts) {}

  // Makes a complex b's terms those that multiply a's, for one part of the result.
  KC_HD void arrange_for(int part, numerics::Conjugation conjugation) {
    first_ += (term_ % 2 ^ part) - term_ % 2;
    negates_ = conjugation.negates(part, term_ % 2);
  }

  // Outside the matrix it gives zeros.
  KC_HD void load(int stage, int size_k) {
    const int first_column = stage * kColumns;
    const double* from = first_ + first_column * x_.column_stride;
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const int column = i % 2 * kTermsApart / Parts;
      const int row = i / 2 * kRowsApart;
      const bool inside = row_ + row < rows_ && term_ / Parts + column < size_k - first_column;
      loaded_[i] = inside ? load_global(from + row * x_.row_stride + column * x_.column_stride) : 0;
    }
  }

  KC_HD void store(StagedLimbs& staged) const {
    double terms[4];
#pragma unroll
    for (int i = 0; i < 4; ++i) terms[i] = with_sign_flipped(loaded_[i], negates_);
    numerics::Limbs limbs[4];
    numerics::to_limbs(terms, limbs);
#pragma unroll
    for (int i = 0; i < 4; ++i) staged.store(term_ + i % 2 * kTermsApart, row_ + i / 2 * kRowsApart, limbs[i]);
  }

 private:
  static constexpr int kTermsApart = StagedLimbs::kTerms / 2;
  static constexpr int kRowsApart = RejectedTile::kSide / 2;
  static_assert(kTermsApart * kRowsApart == kBlockThreads);

  const Matrices& x_;
  int row_;
  int term_;
  int rows_;
  const double* first_;
  bool negates_ = false;
  double loaded_[4];
};

// The column of a in which the tile's first row is largest. The whole block must call it.
KC_HD int leading_column(const GemmArguments& gemm, const Tile& tile) {
  __shared__ uint64_t largest;
  __syncthreads();
  if (threadIdx.x == 0) largest = 0;
  __syncthreads();
  // The exponent, above the column.
  uint64_t key = 0;
#pragma unroll 1
  for (int64_t column = threadIdx.x; column < gemm.size_k; column += kBlockThreads) {
    const uint64_t bits = numerics::bits_of(load_global(gemm.a.at(tile.matrix, tile.row, column)));
    key = numerics::greater(key, (bits & numerics::kInfinityBits) | column);
  }
#pragma unroll 1
  for (int apart = 1; apart < kWarpThreads; apart *= 2)
    key = numerics::greater(key, __shfl_xor_sync(kWholeWarp, key, apart));
  if (lane_index() == 0) atomicMax(&largest, key);
  __syncthreads();
  return static_cast<int>(static_cast<uint32_t>(largest));
}

// Calls visit(a, b) with the limbs of each stage, for part `p` of the result. The whole block must call it.
template <int Parts, class Visit>
KC_HD void for_each_limb_stage(const FallbackArguments& job, const RejectedPart& part, int p, const Visit& visit) {
  using Stager = LimbStager<Parts>;
  __shared__ StagedLimbs staged[2];
  const auto size_k = static_cast<int>(job.gemm.size_k);
  const auto stages = static_cast<int>(divide_up(size_k, Stager::kColumns));
  Stager a(job.gemm.a, part.tile.matrix, part.tile.row, part.rows);
  Stager b(job.gemm.b, part.tile.matrix, part.tile.column, part.columns);
  if constexpr (Parts == 2) b.arrange_for(p, job.conjugation);
  // Where entries decay away from a band, sums that start on it meet their largest terms first, and can leave out
  // the small ones on both sides.
  int stage = leading_column(job.gemm, part.tile) / Stager::kColumns;
  a.load(stage, size_k);
  b.load(stage, size_k);
#pragma unroll 1
  for (int left = stages; left > 0; --left) {
    __syncthreads();
    a.store(staged[0]);
    b.store(staged[1]);
    __syncthreads();
    stage = stage + 1 == stages ? 0 : stage + 1;
    if (left > 1) {
      a.load(stage, size_k);
      b.load(stage, size_k);
    }
    visit(staged[0], staged[1]);
  }
}

}  // namespace kernelc::cuda
