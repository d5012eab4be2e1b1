// Solves with a lower triangle, or multiplies by one. A block takes 32 columns of x, a band of rows at a time.
//
// A thread keeps a few rows of one column in registers, so no lane repeats another's arithmetic. Each warp goes
// along its rows of the triangle, one square at a time. In a solve, the warp that reaches the diagonal finishes its
// rows of x, and the later warps take them from shared memory.
#pragma once

#include "backends/cuda/ops/linear/solve/leaves.cuh"

namespace kernelc::cuda {

template <class Entry, bool Solves>
class TriangularBand {
 public:
  static constexpr int kSide = SubstitutionShape::warp_rows(sizeof(Entry));
  static constexpr int kRows = SubstitutionShape::kWarps * kSide;

  KC_HD TriangularBand(const TriangularBlockArguments& job, int64_t matrix, int64_t column, int first)
      : job_(job),
        a_(job.a, matrix),
        x_(LeafMatrix<Entry>(job.x, matrix).from(0, column)),
        n_(job.extent.m),
        columns_(numerics::lesser<int64_t>(job.extent.n - column, kColumns)),
        first_(first),
        own_(first + warp_index() * kSide) {}

  KC_HD void run() {
    Entry square[kShare];
    fetch_square(square, 0);
    load_rows<kRows>(first_, 0);
    __syncthreads();
#pragma unroll
    for (int i = 0; i < kSide; ++i) sums_[i] = Solves ? staged(own_ - first_ + i, lane_index()) : -Entry{};
#pragma unroll 1
    for (int term = 0; term < numerics::lesser(first_ + kRows, n_); term += kSide) {
      __syncwarp();
      stage_square(square);
      __syncwarp();
      fetch_square(square, term + kSide);
      if (term < first_) {
        __syncthreads();
        load_rows<kSide>(term, kRows);
      }
      if (term == own_) finish_rows();
      if (Solves || term < first_) __syncthreads();
      if (term < own_ && own_ < n_) add_terms(term < first_ ? kRows : term - first_);
    }
    if constexpr (!Solves) {
      __syncthreads();
      stage_sums();
      __syncthreads();
    }
    for_entries<kRows>(first_, [&](int /*turn*/, int i, int j, bool is_inside) {
      if (is_inside) x_.set(first_ + i, j, staged(i, j));
    });
    __syncthreads();
  }

 private:
  static constexpr int kColumns = SubstitutionShape::kColumns;
  static constexpr int kShare = kSide * kSide / kWarpThreads;

  // Of the warp's square.
  KC_HD Entry& factor(int i, int k) const {
    return dynamic_shared_entries<Entry>()[(own_ - first_ + k) * kSide + i].value;
  }
  // The band's rows of x, and after them one square's rows from an earlier band.
  KC_HD static Entry& staged(int i, int j) {
    return dynamic_shared_entries<Entry>()[kRows * kSide + i * SubstitutionShape::kPitch + j].value;
  }

  // Neighbouring threads take neighbours in x's memory.
  template <int Rows, class Visit>
  KC_HD void for_entries(int row, const Visit& visit) const {
    const bool goes_down = x_.rows_are_closer();
    const int i = goes_down ? threadIdx.x % Rows : threadIdx.x / kColumns;
    const int j = goes_down ? threadIdx.x / Rows : threadIdx.x % kColumns;
    const int down = goes_down ? 0 : kBlockThreads / kColumns;
    const int across = goes_down ? kBlockThreads / Rows : 0;
#pragma unroll
    for (int turn = 0; turn < Rows * kColumns / kBlockThreads; ++turn) {
      visit(turn, i + turn * down, j + turn * across, row + i + turn * down < n_ && j + turn * across < columns_);
    }
  }

  template <int Rows>
  KC_HD void load_rows(int row, int place) const {
    Entry held[Rows * kColumns / kBlockThreads];
    for_entries<Rows>(row, [&](int turn, int i, int j, bool is_inside) {
    // Dividing 0 takes a slow path, which idle lanes should not force on the warp.
#pragma unroll
      for (auto& part : held[turn].part) part = 1;
      if (is_inside) held[turn] = x_.get(row + i, j);
    });
    for_entries<Rows>(row, [&](int turn, int i, int j, bool /*is_inside*/) { staged(place + i, j) = held[turn]; });
  }

  // Calls visit(turn, i, k) for this lane's share of a square.
  template <class Visit>
  KC_HD void for_factors(const Visit& visit) const {
    // A patch of 8 rows and 4 columns is whole sectors in either orientation.
    constexpr int kDown = 8;
    constexpr int kPatchesDown = kSide / kDown;
#pragma unroll
    for (int turn = 0; turn < kShare; ++turn) {
      visit(turn, turn % kPatchesDown * kDown + lane_index() % kDown,
            turn / kPatchesDown * (kWarpThreads / kDown) + lane_index() / kDown);
    }
  }

  KC_HD void fetch_square(Entry (&square)[kShare], int term) const {
    const LeafMatrix<Entry> corner = a_.from(own_, term);
    for_factors([&](int turn, int i, int k) {
      const bool is_read = own_ + i < n_ && term + k + (job_.unit_diagonal ? 1 : 0) <= own_ + i;
      square[turn] = is_read ? corner.get(i, k) : Entry{};
    });
  }

  KC_HD void stage_square(const Entry (&square)[kShare]) const {
    for_factors(
        [&](int turn, int i, int k) { factor(i, k) = job_.conj ? square[turn].conjugate() : square[turn]; });
  }

  KC_HD void stage_sums() const {
#pragma unroll
    for (int i = 0; i < kSide; ++i) staged(own_ - first_ + i, lane_index()) = sums_[i];
  }

  KC_HD void add_term(int i, int k, const Entry& x) {
    sums_[i] = add_product(sums_[i], Solves ? -factor(i, k) : factor(i, k), x);
  }

  KC_HD void add_terms(int place) {
#pragma unroll 2
    for (int k = 0; k < kSide; ++k) {
      const Entry x = staged(place + k, lane_index());
#pragma unroll
      for (int i = 0; i < kSide; ++i) add_term(i, k, x);
    }
  }

  // Takes the terms of the square on the diagonal.
  KC_HD void finish_rows() {
#pragma unroll
    for (int k = 0; k < kSide; ++k) {
      Entry x;
      if constexpr (Solves) {
        if (!job_.unit_diagonal && own_ + k < n_) sums_[k] = LeafDivisor<Entry>(factor(k, k)).divide(sums_[k]);
        x = sums_[k];
      } else {
        x = staged(own_ - first_ + k, lane_index());
        sums_[k] = job_.unit_diagonal ? sums_[k] + x : add_product(sums_[k], factor(k, k), x);
      }
#pragma unroll
      for (int i = k + 1; i < kSide; ++i) add_term(i, k, x);
    }
    if constexpr (Solves) stage_sums();
  }

  const TriangularBlockArguments& job_;
  LeafMatrix<Entry> a_;
  LeafMatrix<Entry> x_;
  int n_;
  int columns_;
  int first_;  // the band's first row
  int own_;    // the warp's
  Entry sums_[kSide];
};

template <class Entry, bool Solves>
KC_HD void apply_triangle(const TriangularBlockArguments& job) {
  using Band = TriangularBand<Entry, Solves>;
  const int64_t shares = divide_up(job.extent.n, SubstitutionShape::kColumns);
  const int bands = divide_up(job.extent.m, Band::kRows);
  for (int64_t item = blockIdx.x; item < job.extent.batch * shares; item += gridDim.x) {
    // A product needs the earlier rows as they were.
#pragma unroll 1
    for (int band = 0; band < bands; ++band) {
      Band(job, item / shares, item % shares * SubstitutionShape::kColumns,
           (Solves ? band : bands - 1 - band) * Band::kRows)
          .run();
    }
  }
}

// On a multiprocessor. A second block hides the first one's divisions, but would leave complex<f64> too few
// registers.
template <class Entry>
inline constexpr int kTriangularBlocksEach = sizeof(Entry) > 8 ? 1 : 2;

template <class Entry>
__global__ void __launch_bounds__(kBlockThreads, kTriangularBlocksEach<Entry>)
    solve_triangular_block(const __grid_constant__ TriangularBlockArguments job) {
  await_prior_grids();
  apply_triangle<Entry, true>(job);
}

template <class Entry>
__global__ void __launch_bounds__(kBlockThreads, kTriangularBlocksEach<Entry>)
    multiply_triangular_block(const __grid_constant__ TriangularBlockArguments job) {
  await_prior_grids();
  apply_triangle<Entry, false>(job);
}

}  // namespace kernelc::cuda
