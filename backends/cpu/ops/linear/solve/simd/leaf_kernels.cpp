// One path's loops of the dense solves' leaves, and the factorisation of a strip of columns.
#include "backends/cpu/ops/linear/solve/simd/leaf_tiles.hpp"

namespace kernelc::cpu::KC_PATH {

// A column takes the terms of the strip's earlier columns only when its turn comes, in one pass over the rows.
template <class Real, int Parts>
class LeafStrips {
  using Access = LeafEntries<Real, Parts>;
  using Entry = typename Access::Entry;
  using Entries = typename Access::Entries;
  using Integers = typename Access::Integers;
  using Format = typename Access::Format;
  using Bits = typename Format::Bits;
  using Divisor = numerics::DenseDivisor<Real, Parts>;
  static constexpr int64_t kCount = Access::kCount;

 public:
  [[gnu::flatten]] static int64_t factor_lu(const LeafMatrix& panel, int64_t begin, int64_t end, int64_t* pivots) {
    const LeafMatrix a = Access::as_packed(panel);
    int64_t failed = 0;
    // Division is slow, so each column's waits for the next column's pass, which hides behind it.
    Divisor divisor(Entry{});
    bool divides = false;
    for (int64_t j = begin; j < end; ++j) {
      Entry factors[kLeafStrip];
      for (int64_t i = begin; i < j; ++i) {
        Entry u = entry(a, i, j);
        for (int64_t k = begin; k < i; ++k) u = add_product(u, entry(a, i, k), factors[k - begin]);
        Access::put(a, i, j, u);
        factors[i - begin] = -u;
      }
      PivotSearch search;
      for_rows_from(a, j, [&](int64_t row, Integers is_inside) {
        if (divides) divide(a, row, j - 1, is_inside, divisor);
        search.add(row, is_inside, add_terms(a, row, j, is_inside, begin, factors));
      });
      pivots[j - begin] = search.row();
      swap_rows(a, j, pivots[j - begin]);
      divisor = Divisor(entry(a, j, j));
      divides = numerics::pivot_key(entry(a, j, j)) != 0;
      if (!divides && failed == 0) failed = j + 1;
    }
    if (divides)
      for_rows_from(a, end, [&](int64_t row, Integers inside) { divide(a, row, end - 1, inside, divisor); });
    return failed;
  }

  [[gnu::flatten]] static int64_t factor_cholesky(const LeafMatrix& block, int64_t begin, int64_t end) {
    const LeafMatrix a = Access::as_packed(block);
    int64_t failed = 0;
    for (int64_t j = begin; j < end; ++j) {
      Entry factors[kLeafStrip];
      for (int64_t k = begin; k < j; ++k) factors[k - begin] = -entry(a, j, k).conjugate();
      for_rows_from(a, j,
                    [&](int64_t row, Integers is_inside) { add_terms(a, row, j, is_inside, begin, factors); });
      const numerics::CholeskyPivot pivot(entry(a, j, j).part[0]);
      if (pivot.fails && failed == 0) failed = j + 1;
      const Entry root{{pivot.root}};
      const Divisor divisor(root);
      for_rows_from(a, j + 1, [&](int64_t row, Integers is_inside) { divide(a, row, j, is_inside, divisor); });
      Access::put(a, j, j, root);
    }
    return failed;
  }

 private:
  // numerics::pivot_key's best, in each lane.
  class PivotSearch {
   public:
    void add(int64_t row, Integers is_inside, const Entries& x) {
      auto size = magnitude(x.part[0].lanes);
      if constexpr (Parts == 2) size += magnitude(x.part[1].lanes);
      Integers key = Integers(size) & Format::kMagnitude;
      key = key > Format::kInfinity ? Integers{} + (Format::kInfinity + 1) : key;
      key |= ~is_inside;
      const Integers is_better = key > keys_;
      keys_ = is_better ? key : keys_;
      rows_ = is_better ? Integers{} + static_cast<Bits>(row) : rows_;
    }

    int64_t row() const {
      Bits key = -1;
      int64_t best = 0;
      for (int lane = 0; lane < kCount; ++lane) {
        const int64_t row = int64_t{rows_[lane]} + lane;
        if (keys_[lane] < key || (keys_[lane] == key && row > best)) continue;
        key = keys_[lane];
        best = row;
      }
      return best;
    }

   private:
    Integers keys_ = Integers{} - 1;
    Integers rows_{};  // of lane 0
  };

  static Entry entry(const LeafMatrix& a, int64_t i, int64_t j) { return Access::template get<Entry>(a, i, j); }

  // Calls visit(row, lanes that lie from `first` to the last row) for aligned vectors.
  template <class Visit>
  static void for_rows_from(const LeafMatrix& a, int64_t first, const Visit& visit) {
    Integers lanes{};
    for (int lane = 0; lane < kCount; ++lane) lanes[lane] = lane;
    for (int64_t row = round_down(first, kCount); row < a.rows; row += kCount) {
      if (row >= first && row + kCount <= a.rows) {
        visit(row, Integers{} - 1);
      } else {
        visit(row, (lanes >= static_cast<Bits>(first - row)) & (lanes < static_cast<Bits>(a.rows - row)));
      }
    }
  }

  static void put_inside(const LeafMatrix& a, int64_t row, int64_t j, Integers is_inside, const Entries& x) {
    auto kept = Access::template get<Entries>(a, row, j);
    for (int p = 0; p < Parts; ++p) kept.part[p].lanes = is_inside ? x.part[p].lanes : kept.part[p].lanes;
    Access::put(a, row, j, kept);
  }

  static void divide(const LeafMatrix& a, int64_t row, int64_t j, Integers is_inside, const Divisor& divisor) {
    put_inside(a, row, j, is_inside, divisor.divide(Access::template get<Entries>(a, row, j)));
  }

  static Entries add_terms(const LeafMatrix& a, int64_t row, int64_t j, Integers is_inside, int64_t begin,
                           const Entry* factors) {
    auto x = Access::template get<Entries>(a, row, j);
    for (int64_t k = begin; k < j; ++k)
      x = add_product(x, Access::template get<Entries>(a, row, k), Access::repeated(factors[k - begin]));
    put_inside(a, row, j, is_inside, x);
    return x;
  }

  static void swap_rows(const LeafMatrix& a, int64_t first, int64_t second) {
    for (int64_t j = 0; j < a.columns && first != second; ++j) {
      const Entry held = entry(a, first, j);
      Access::put(a, first, j, entry(a, second, j));
      Access::put(a, second, j, held);
    }
  }
};

template <class Real, int Parts>
consteval TypedLeafKernels leaf_kernels_of() {
  using Access = LeafEntries<Real, Parts>;
  using Tiles = LeafTiles<Real, Parts>;
  using Strips = LeafStrips<Real, Parts>;
  return {.part_bytes = sizeof(Real),
          .parts = Parts,
          .tile_rows = Tiles::kHeight,
          .copy = Access::copy,
          .copy_lower = Access::copy_lower,
          .pack_factors = Tiles::pack_factors,
          .add_products = Tiles::add_products,
          .solve = Tiles::solve,
          .multiply = Tiles::multiply,
          .factor_lu = Strips::factor_lu,
          .factor_cholesky = Strips::factor_cholesky};
}

extern constexpr LeafKernels kLeafKernels{{{leaf_kernels_of<float, 1>(), leaf_kernels_of<double, 1>()},
                                           {leaf_kernels_of<float, 2>(), leaf_kernels_of<double, 2>()}}};

}  // namespace kernelc::cpu::KC_PATH
