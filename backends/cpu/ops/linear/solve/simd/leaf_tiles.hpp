// The register tile of the dense solves' leaves, and the products and substitutions that are built on it.
#pragma once

#include "backends/cpu/ops/linear/solve/simd/leaf_entries.hpp"

namespace kernelc::cpu::KC_PATH {

// Packed factors are [group of kWidth results][term][result].
template <class Real, int Parts>
class LeafTiles {
  using Access = LeafEntries<Real, Parts>;
  using Entry = typename Access::Entry;
  using Entries = typename Access::Entries;
  static constexpr int64_t kCount = Access::kCount;
  static constexpr int kVectors = Parts == 1 ? kTileVectors : (kLanes == 8 ? 2 : 1);
  static constexpr int kWidth = Parts == 1 ? kTileRows : 4;
  static_assert(kLeafStrip % kWidth == 0);

 public:
  static constexpr int64_t kHeight = kVectors * kCount;

  [[gnu::flatten]] static void pack_factors(const LeafMatrix& source, const FactorForm& given, void* factors) {
    const LeafMatrix from = source;
    const FactorForm form = given;
    const auto read = [&](int64_t i, int64_t k, bool negated) {
      auto x = Access::template get<Entry>(from, i, k);
      if (form.conj) x = x.conjugate();
      return negated ? -x : x;
    };
    for (int64_t first = 0; first < from.rows; first += kWidth) {
      Entry* const group = static_cast<Entry*>(factors) + first * from.columns;
      const int64_t terms = form.is_triangle ? lesser(first + kWidth, from.columns) : from.columns;
      const int64_t whole = first + kWidth > from.rows ? 0 : (form.is_triangle ? first : terms);
      for (int64_t k = 0; k < whole; ++k) {
        KC_UNROLL_ALL
        for (int r = 0; r < kWidth; ++r) group[k * kWidth + r] = read(first + r, k, form.negated);
      }
      for (int64_t k = whole; k < terms; ++k) {
        for (int64_t i = first; i < first + kWidth; ++i) {
          const bool is_diagonal = form.is_triangle && k == i;
          const bool is_read = i < from.rows && (is_diagonal ? !form.unit_diagonal : !form.is_triangle || k < i);
          group[k * kWidth + i - first] = is_read ? read(i, k, form.negated && !is_diagonal) : Entry{};
        }
      }
    }
  }

  [[gnu::flatten]] static void add_products(const LeafMatrix& sums, const LeafMatrix& left, const void* factors) {
    const LeafMatrix c = Access::as_packed(sums);
    const LeafMatrix a = Access::as_packed(left);
    for (int64_t row = 0; row < c.rows; row += kHeight) {
      for (int64_t first = 0; first < c.columns; first += kWidth) {
        const LeafMatrix place = c.block(row, first, kHeight, kWidth);
        Tile tile;
        tile.load(place);
        tile.template add_terms<false>(a.row_block(row, kHeight), a.columns, group_of(factors, first, a.columns));
        tile.store(place);
      }
    }
  }

  [[gnu::flatten]] static void solve(const LeafMatrix& unknowns, const void* triangle, bool unit_diagonal) {
    const LeafMatrix x = Access::as_packed(unknowns);
    for (int64_t first = 0; first < x.columns; first += kWidth) {
      const LeafMatrix place = x.block(0, first, kHeight, kWidth);
      const Entry* const group = group_of(triangle, first, x.columns);
      Tile tile;
      tile.load(place);
      tile.template add_terms<true>(x, first, group);
      KC_UNROLL_ALL
      for (int k = 0; k < kWidth; ++k) {
        if (k >= place.columns) continue;
        const Entry* const factors = group + (first + k) * kWidth;
        if (!unit_diagonal) {
          const numerics::DenseDivisor divisor(factors[k]);
          KC_UNROLL_ALL
          for (Entries& each : tile.sums[k]) each = divisor.divide(each);
        }
        KC_UNROLL_ALL
        for (int r = k + 1; r < kWidth; ++r) tile.template add_term<true>(r, factors[r], tile.sums[k]);
      }
      tile.store(place);
    }
  }

  [[gnu::flatten]] static void multiply(const LeafMatrix& operand, const void* triangle, bool unit_diagonal) {
    const LeafMatrix x = Access::as_packed(operand);
    for (int64_t first = round_down(x.columns - 1, kWidth); first >= 0; first -= kWidth) {
      const LeafMatrix place = x.block(0, first, kHeight, kWidth);
      const Entry* const group = group_of(triangle, first, x.columns);
      Tile tile;
      KC_UNROLL_ALL
      for (int i = 0; i < kWidth * kVectors; ++i)
        tile.sums[i / kVectors][i % kVectors] = Access::repeated(-Entry{});
      tile.template add_terms<true>(x, first, group);
      KC_UNROLL_ALL
      for (int k = 0; k < kWidth; ++k) {
        if (k >= place.columns) continue;
        const Entry* const factors = group + (first + k) * kWidth;
        Column term;
        load_column(term, place, k);
        if (unit_diagonal) {
          KC_UNROLL_ALL
          for (int v = 0; v < kVectors; ++v) tile.sums[k][v] = tile.sums[k][v] + term[v];
        } else {
          tile.template add_term<true>(k, factors[k], term);
        }
        KC_UNROLL_ALL
        for (int r = k + 1; r < kWidth; ++r) tile.template add_term<true>(r, factors[r], term);
      }
      tile.store(place);
    }
  }

 private:
  using Column = Entries[kVectors];

  static const Entry* group_of(const void* factors, int64_t first, int64_t terms) {
    return static_cast<const Entry*>(factors) + first * terms;
  }

  static void load_column(Column& column, const LeafMatrix& a, int64_t j) {
    KC_UNROLL_ALL
    for (int v = 0; v < kVectors; ++v) column[v] = Access::template get<Entries>(a, v * kCount, j);
  }

  struct Tile {
    void load(const LeafMatrix& place) {
      KC_UNROLL_ALL
      for (int r = 0; r < kWidth; ++r) load_column(sums[r], place, lesser<int64_t>(r, place.columns - 1));
    }

    void store(const LeafMatrix& place) const {
      KC_UNROLL_ALL
      for (int r = 0; r < kWidth; ++r) {
        if (r >= place.columns) continue;
        KC_UNROLL_ALL
        for (int v = 0; v < kVectors; ++v) Access::put(place, v * kCount, r, sums[r][v]);
      }
    }

    // A complex product's bits depend on which operand comes first.
    template <bool FactorIsLeft>
    void add_term(int r, const Entry& factor, const Column& term) {
      const Entries all = Access::repeated(factor);
      KC_UNROLL_ALL
      for (int v = 0; v < kVectors; ++v) {
        sums[r][v] = FactorIsLeft ? add_product(sums[r][v], all, term[v]) : add_product(sums[r][v], term[v], all);
      }
    }

    template <bool FactorIsLeft>
    void add_terms(const LeafMatrix& a, int64_t terms, const Entry* group) {
      for (int64_t k = 0; k < terms; ++k) {
        Column term;
        load_column(term, a, k);
        KC_UNROLL_ALL
        for (int r = 0; r < kWidth; ++r) add_term<FactorIsLeft>(r, group[k * kWidth + r], term);
      }
    }

    Column sums[kWidth];
  };
};

}  // namespace kernelc::cpu::KC_PATH
