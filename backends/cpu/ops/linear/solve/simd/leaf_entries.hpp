// Entries of the dense solves, one at a time and in vectors, and copies between their layouts.
#pragma once

#include "backends/cpu/ops/linear/solve/leaf_kernels.hpp"
#include "backends/cpu/simd/float_layer.hpp"
#include "backends/cpu/simd/transpose.hpp"
#include "numerics/functions/dense_solves.hpp"

namespace kernelc::cpu::KC_PATH {

// A vector, as a number that dense_solves.hpp can work on.
template <class Real>
struct RealLanes {
  using Vector = decltype(splat(Real{}));
  using Integers = decltype(Vector{} < Vector{});
  static constexpr int64_t kCount = sizeof(Vector) / sizeof(Real);

  RealLanes() = default;
  explicit RealLanes(Real x) : lanes(splat(x)) {}
  explicit RealLanes(Vector x) : lanes(x) {}

  RealLanes operator-() const { return RealLanes(-lanes); }
  RealLanes operator+(RealLanes other) const { return RealLanes(lanes + other.lanes); }
  RealLanes operator*(RealLanes other) const { return RealLanes(lanes * other.lanes); }
  RealLanes operator/(RealLanes other) const { return RealLanes(lanes / other.lanes); }
  friend RealLanes fused_multiply_add(RealLanes a, RealLanes b, RealLanes c) {
    return RealLanes(fused(a.lanes, b.lanes, c.lanes));
  }

  Vector lanes;
};

template <class Real, int Parts>
struct LeafEntries {
  using Format = numerics::RealFormat<Real>;
  using Lanes = RealLanes<Real>;
  using Vector = typename Lanes::Vector;
  using Integers = typename Lanes::Integers;
  using Entry = numerics::DenseEntry<Real, Parts>;
  using Entries = numerics::DenseEntry<Lanes, Parts>;  // of neighbouring rows
  static constexpr int64_t kCount = Lanes::kCount;

  // `Value` is Entry or Entries.
  template <class Value>
  static Value get(const LeafMatrix& a, int64_t i, int64_t j) {
    Value x;
    KC_UNROLL_ALL
    for (int p = 0; p < Parts; ++p) {
      using Bits = std::conditional_t<std::is_same_v<Value, Entry>, Real, Vector>;
      x.part[p] = typename Value::Part(load<Bits>(a.at(i, j) + p * a.part_stride));
    }
    return x;
  }

  static void put(const LeafMatrix& a, int64_t i, int64_t j, const Entry& x) {
    KC_UNROLL_ALL
    for (int p = 0; p < Parts; ++p) save(a.at(i, j) + p * a.part_stride, x.part[p]);
  }

  static void put(const LeafMatrix& a, int64_t i, int64_t j, const Entries& x) {
    KC_UNROLL_ALL
    for (int p = 0; p < Parts; ++p) save(a.at(i, j) + p * a.part_stride, x.part[p].lanes);
  }

  static Entries repeated(const Entry& x) {
    Entries all;
    KC_UNROLL_ALL
    for (int p = 0; p < Parts; ++p) all.part[p] = Lanes(x.part[p]);
    return all;
  }

  // Tells the compiler what a packed matrix's row stride is.
  static LeafMatrix as_packed(LeafMatrix a) {
    a.row_stride = sizeof(Real);
    return a;
  }

  [[gnu::flatten]] static void copy(const LeafMatrix& source, const LeafMatrix& target) {
    const bool turns = !source.rows_are_closer();
    const LeafMatrix from = turns ? source.transposed() : source;
    const LeafMatrix to = turns ? target.transposed() : target;
    const int64_t rows = Parts == 1 && from.row_stride == sizeof(Real) ? round_down(from.rows, kCount) : 0;
    int64_t columns = 0;
    if (rows > 0 && to.row_stride == sizeof(Real)) {
      columns = from.columns;
      copy_vectors(from.block(0, 0, rows, columns), to);
    } else if (rows > 0 && to.column_stride == sizeof(Real)) {
      columns = round_down(from.columns, kCount);
      copy_squares(from.block(0, 0, rows, columns), to);
    }
    copy_entries(from, to, rows, 0, columns);
    copy_entries(from, to, 0, columns, from.columns);
  }

  [[gnu::flatten]] static void copy_lower(const LeafMatrix& source, const LeafMatrix& target) {
    const LeafMatrix from = source;
    const LeafMatrix to = target;
    if (from.rows_are_closer() && to.rows_are_closer()) {
      for (int64_t j = 0; j < from.columns; ++j) copy_entries(from, to, j, j, j + 1);
    } else {
      for (int64_t i = 0; i < from.rows; ++i) {
        for (int64_t j = 0; j <= i; ++j) copy_entry(from, to, i, j);
      }
    }
  }

 private:
  // Short columns that lie far apart defeat the processor's own prefetching.
  static constexpr int64_t kColumnsAhead = 8;

  static Vector with_one_nan(Vector x) {
    return x != x ? splat(Format::nan()) : x;  // NOLINT(misc-redundant-expression)
  }

  static void copy_entry(const LeafMatrix& from, const LeafMatrix& to, int64_t i, int64_t j) {
    auto x = get<Entry>(from, i, j);
    KC_UNROLL_ALL
    for (int p = 0; p < Parts; ++p) x.part[p] = numerics::with_one_nan(x.part[p]);
    put(to, i, j, x);
  }

  // From a row on, in the columns from `begin` to `end`. It takes a few rows at a time if it transposes.
  static void copy_entries(const LeafMatrix& from, const LeafMatrix& to, int64_t row, int64_t begin, int64_t end) {
    const int64_t height = to.rows_are_closer() ? from.rows : kLeafStrip;
    for (; row < from.rows; row += height) {
      for (int64_t j = begin; j < end; ++j) {
        for (int64_t i = row; i < lesser(row + height, from.rows); ++i) copy_entry(from, to, i, j);
      }
    }
  }

  static void copy_vectors(const LeafMatrix& from, const LeafMatrix& to) {
    for (int64_t j = 0; j < from.columns; ++j) {
      const char* const ahead = from.at(0, lesser(j + kColumnsAhead, from.columns - 1));
      const char* const source = from.at(0, j);
      char* const target = to.at(0, j);
      for (size_t offset = 0; offset < from.rows * sizeof(Real); offset += sizeof(Vector)) {
        __builtin_prefetch(ahead + offset, 0, 2);
        save(target + offset, with_one_nan(load<Vector>(source + offset)));
      }
    }
  }

  // A tall source goes by rows, so that each of the target's is visited once.
  static void copy_squares(const LeafMatrix& from, const LeafMatrix& to) {
    const auto copy_square = [&](int64_t i, int64_t j, const char* ahead, int64_t stride) {
      Vector square[kCount];
      KC_UNROLL_ALL
      for (int c = 0; c < kCount; ++c) {
        __builtin_prefetch(ahead + c * stride, 0, 2);
        square[c] = with_one_nan(load<Vector>(from.at(i, j + c)));
      }
      transpose(square);
      KC_UNROLL_ALL
      for (int r = 0; r < kCount; ++r) save(to.at(i + r, j), square[r]);
    };
    if (from.rows > 4 * from.columns) {
      for (int64_t i = 0; i < from.rows; i += kCount) {
        const int64_t ahead = lesser(i + kCount, from.rows - kCount);
        for (int64_t j = 0; j < from.columns; j += kCount) copy_square(i, j, to.at(ahead, j), to.row_stride);
      }
    } else {
      for (int64_t j = 0; j < from.columns; j += kCount) {
        const int64_t ahead = lesser(j + kCount, from.columns - kCount);
        for (int64_t i = 0; i < from.rows; i += kCount) copy_square(i, j, from.at(i, ahead), from.column_stride);
      }
    }
  }
};

}  // namespace kernelc::cpu::KC_PATH
