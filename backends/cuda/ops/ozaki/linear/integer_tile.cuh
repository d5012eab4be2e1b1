// A tile of an f64 product on the integer units, with a RunningSum for each entry.
//
// The block takes k in stages. It turns a stage's operands into limbs once, in shared memory, while the next stage
// loads. Each thread has 4×4 entries, and first finds their largest exponents in the stage. A warp none of whose
// sums would feel those leaves the products out.
#pragma once

#include "backends/cuda/ops/linear/complex/complex_tile.cuh"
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
  KC_HD void load(int first_term, int size_k) {
    const double* from = first_ + first_term / Parts * x_.column_stride;
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const int term = i % 2 * kTermsApart;
      const int row = i / 2 * kRowsApart;
      const bool inside = row_ + row < rows_ && term_ + term < size_k - first_term;
      loaded_[i] = inside ? load_global(from + row * x_.row_stride + term / Parts * x_.column_stride) : 0;
    }
  }

  KC_HD void store(StagedLimbs& staged) const {
    numerics::Limbs limbs[4];
    double terms[4];
#pragma unroll
    for (int i = 0; i < 4; ++i) terms[i] = with_sign_flipped(loaded_[i], negates_);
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

// Computes the rejected entries of a tile. The whole block must use it together.
template <int Parts>
class IntegerTile {
 public:
  KC_HD IntegerTile(const GemmArguments& gemm, const RejectedPart& part) : gemm_(gemm), part_(part) {
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const uint32_t wanted = wanted_in(i);
#pragma unroll
      for (int j = 0; j < 4; ++j) {
        if ((wanted >> j & 1) == 0) sums_[i][j] = numerics::RunningSum::idle();
      }
    }
  }

  KC_HD void multiply(int part, numerics::Conjugation conjugation) {
    __shared__ StagedLimbs staged[2];
    const Tile& tile = part_.tile;
    const auto size_k = static_cast<int>(Parts * gemm_.size_k);
    const auto stages = static_cast<int>(divide_up(size_k, kTerms));
    LimbStager<Parts> a(gemm_.a, tile.matrix, tile.row, part_.rows);
    LimbStager<Parts> b(gemm_.b, tile.matrix, tile.column, part_.columns);
    if constexpr (Parts == 2) b.arrange_for(part, conjugation);
    int stage = leading_stage();
    a.load(stage * kTerms, size_k);
    b.load(stage * kTerms, size_k);
#pragma unroll 1
    for (int left = stages; left > 0; --left) {
      __syncthreads();
      a.store(staged[0]);
      b.store(staged[1]);
      __syncthreads();
      stage = stage + 1 == stages ? 0 : stage + 1;
      if (left > 1) {
        a.load(stage * kTerms, size_k);
        b.load(stage * kTerms, size_k);
      }
      if (make_room(staged[0], staged[1])) add_products(staged[0], staged[1]);
    }
  }

  // Calls finish(row, column, sum, wanted) for each of the thread's entries, with their places in the matrix. The
  // whole warp makes each call together.
  template <class Finish>
  KC_HD void for_each_entry(const Finish& finish) {
#pragma unroll 1
    for (int i = 0; i < 4; ++i) {
      const uint32_t wanted = wanted_in(i);
#pragma unroll 1
      for (int j = 0; j < 4; ++j) {
        finish(part_.tile.row + first_row() + i, part_.tile.column + first_column() + j, sums_[0][0],
               (wanted >> j & 1) != 0);
        shift_down(sums_[0]);
      }
#pragma unroll
      for (int next = 4; next < 16; ++next) sums_[next / 4 - 1][next % 4] = sums_[next / 4][next % 4];
    }
  }

 private:
  static constexpr int kTerms = StagedLimbs::kTerms;

  // A warp has 16 rows of 32 columns.
  KC_HD static int first_row() { return static_cast<int>(threadIdx.x / 64 * 16 + threadIdx.x / 8 % 4 * 4); }
  KC_HD static int first_column() { return static_cast<int>(threadIdx.x / 32 % 2 * 32 + threadIdx.x % 8 * 4); }

  // The low four bits are for the thread's columns.
  KC_HD uint32_t wanted_in(int i) const {
    return part_.rejected.columns[first_row() + i][first_column() / 32] >> first_column() % 32;
  }

  // The stage in which the tile's first row is largest. Where entries decay away from a band, sums that start there
  // meet their largest terms first, and can leave out the small ones on both sides.
  KC_HD int leading_stage() const {
    __shared__ uint64_t largest;
    __syncthreads();
    if (threadIdx.x == 0) largest = 0;
    __syncthreads();
    // The exponent, above the term's place.
    uint64_t key = 0;
#pragma unroll 1
    for (int64_t term = threadIdx.x; term < gemm_.size_k; term += kBlockThreads) {
      const uint64_t bits = numerics::bits_of(load_global(gemm_.a.at(part_.tile.matrix, part_.tile.row, term)));
      key = numerics::greater(key, (bits & numerics::kInfinityBits) | term);
    }
#pragma unroll 1
    for (int apart = 1; apart < kWarpThreads; apart *= 2)
      key = numerics::greater(key, __shfl_xor_sync(kWholeWarp, key, apart));
    if (lane_index() == 0) atomicMax(&largest, key);
    __syncthreads();
    return static_cast<int>(static_cast<uint32_t>(largest) / (kTerms / Parts));
  }

  // False if the stage changes none of the warp's sums.
  KC_HD bool make_room(const StagedLimbs& a, const StagedLimbs& b) {
    int largest[4][4];
#pragma unroll
    for (int i = 0; i < 16; ++i) largest[i / 4][i % 4] = 2 * numerics::Limbs::kOfZero;
#pragma unroll 4
    for (int term = 0; term < kTerms; ++term) {
      int32_t of_a[4];
      int32_t of_b[4];
      StagedLimbs::load(a.exponent, term, first_row(), of_a);
      StagedLimbs::load(b.exponent, term, first_column(), of_b);
#pragma unroll
      for (int i = 0; i < 16; ++i) largest[i / 4][i % 4] = max(largest[i / 4][i % 4], of_a[i / 4] + of_b[i % 4]);
    }
    bool is_felt = false;
#pragma unroll
    for (int i = 0; i < 16; ++i) is_felt |= sums_[i / 4][i % 4].feels(largest[i / 4][i % 4]);
    if (!__any_sync(kWholeWarp, is_felt)) return false;
#pragma unroll
    for (int i = 0; i < 16; ++i) sums_[i / 4][i % 4].make_room(largest[i / 4][i % 4]);
    return true;
  }

  KC_HD void add_products(const StagedLimbs& a, const StagedLimbs& b) {
#pragma unroll 2
    for (int term = 0; term < kTerms; ++term) {
      numerics::Limbs of_a[4];
      numerics::Limbs of_b[4];
      a.load(term, first_row(), of_a);
      b.load(term, first_column(), of_b);
#pragma unroll
      for (int i = 0; i < 16; ++i) sums_[i / 4][i % 4].add(of_a[i / 4], of_b[i % 4]);
    }
  }

  const GemmArguments& gemm_;
  const RejectedPart& part_;
  numerics::RunningSum sums_[4][4];
};

}  // namespace kernelc::cuda
