// One path's kernels for `conv` and `pool`.
#include "backends/cpu/ops/convolution/kernels.hpp"

#include "backends/cpu/mainloop/simd/indirect_tile.hpp"
#include "backends/cpu/ops/convolution/simd/winograd.hpp"

namespace kernelc::cpu::KC_PATH {
namespace {

// ---- Reading ----

// Calls visit with a null pointer to the element's type.
template <class Real, class Visit>
auto with_element(kc_element element, const Visit& visit) {
  if constexpr (std::is_same_v<Real, float>) {
    if (element == KC_ELEMENT_F16) return visit(static_cast<const F16*>(nullptr));
    if (element == KC_ELEMENT_BF16) return visit(static_cast<const BF16*>(nullptr));
  }
  return visit(static_cast<const Real*>(nullptr));
}

template <class Real, class Element>
[[gnu::always_inline]] inline VectorOf<Real> load_whole(const Element* from) {
  if constexpr (std::is_same_v<Real, double>) {
    return load<Doubles>(from);
  } else {
    return load_floats(from);
  }
}

// The lanes from `count` on are 0.
template <class Real, class Element>
VectorOf<Real> load_some(const Element* from, int64_t stride, int64_t count) {
  if (stride == 1 && count >= kLanesOf<Real>) return load_whole<Real>(from);
  Element lanes[kLanesOf<Real>] = {};
  for (int64_t i = 0; i < lesser(count, kLanesOf<Real>); ++i) lanes[i] = from[i * stride];
  return load_whole<Real>(lanes);
}

template <class Real, class Element>
void gather(Real* to, const void* data, int64_t stride, int64_t count) {
  const auto* from = static_cast<const Element*>(data);
  int64_t i = 0;
  for (; stride == 1 && i + kLanesOf<Real> <= count; i += kLanesOf<Real>) save(to + i, load_whole<Real>(from + i));
  for (; i < count; ++i) {
    if constexpr (std::is_same_v<Real, Element>) {
      to[i] = from[i * stride];
    } else {
      const Element lanes[kFloatLanes] = {from[i * stride]};
      to[i] = load_floats(lanes)[0];
    }
  }
}

template <class Real>
typename WindowKernels<Real>::Gather gather_for(kc_element element) {
  return with_element<Real>(element, []<class Element>(const Element*) { return &gather<Real, Element>; });
}

// Transposes a square of contiguous terms of a vector's worth of filters.
template <class Real, class Element>
[[gnu::always_inline]] inline void pack_square(const Element* from, int64_t filter_stride, Real* const* rows,
                                               int64_t lane) {
  VectorOf<Real> square[kLanesOf<Real>];
  KC_UNROLL_ALL
  for (int64_t i = 0; i < kLanesOf<Real>; ++i) square[i] = load_whole<Real>(from + i * filter_stride);
  transpose(square);
  KC_UNROLL_ALL
  for (int64_t i = 0; i < kLanesOf<Real>; ++i) save(rows[i] + lane, square[i]);
}

// It takes two squares each way at a time, so that it uses whole lines of both the filters and the panel.
template <class Real, class Element>
void pack_panel(const FilterPiece piece, const Element* from, int64_t filters, Real* to) {
  constexpr int64_t kSide = kLanesOf<Real>;
  constexpr int64_t kColumns = kPanelVectors * kSide;
  constexpr int64_t kTermsAhead = 3 * kColumns;
  Real* row = to;
  int64_t runs_left = piece.runs;
  const auto next_row = [&] {
    Real* const current = row;
    row += piece.run_terms * kColumns;
    if (--runs_left == 0) {
      runs_left = piece.runs;
      row = to += kColumns;
    }
    return current;
  };
  int64_t term = 0;
  for (; piece.term_stride == 1 && filters >= kColumns && term + kColumns <= piece.terms; term += kColumns) {
    Real* rows[kColumns];
    KC_UNROLL_ALL
    for (Real*& each : rows) each = next_row();
    for (int64_t lane = 0; lane < kColumns; lane += kSide) {
      const Element* first = from + lane * piece.filter_stride + term;
      KC_UNROLL_ALL
      for (int64_t i = 0; i < kSide; ++i) fetch_ahead(first + i * piece.filter_stride + kTermsAhead);
      pack_square(first, piece.filter_stride, rows, lane);
      pack_square(first + kSide, piece.filter_stride, rows + kSide, lane);
    }
  }
  for (; term < piece.terms; ++term) {
    Real* const current = next_row();
    for (int64_t lane = 0; lane < kColumns; lane += kSide) {
      const Element* first = from + lesser(lane, filters - 1) * piece.filter_stride + term * piece.term_stride;
      save(current + lane, load_some<Real>(first, piece.filter_stride, filters - lane));
    }
  }
}

template <class Real>
void pack(const FilterPiece& piece, Real* panels, int64_t panel_stride) {
  constexpr int64_t kColumns = kPanelVectors * kLanesOf<Real>;
  with_element<Real>(piece.element, [&]<class Element>(const Element*) {
    for (int64_t first = 0; first < piece.filters; first += kColumns, panels += panel_stride)
      pack_panel(piece, static_cast<const Element*>(piece.data) + first * piece.filter_stride,
                 piece.filters - first, panels);
  });
}

// ---- Channelwise work ----

template <Fold Kind, class Vector>
[[gnu::always_inline]] inline Vector joined(Vector so_far, Vector x) {
  if constexpr (Kind == Fold::kMax) {
    // All ones are a NaN, and `most` keeps that.
    const auto is_nan = x != x;  // NOLINT(misc-redundant-expression)
    return Vector(decltype(is_nan)(most(x, so_far)) | is_nan);
  } else {
    return so_far + x;
  }
}

template <Fold Kind, class Real, int Rows, int Vectors>
[[gnu::always_inline]] inline void fold_tile(const IndirectProduct<Real>& taps, int64_t row, int64_t column) {
  using Vector = VectorOf<Real>;
  constexpr int64_t kSide = kLanesOf<Real>;
  constexpr int64_t kColumns = kPanelVectors * kSide;
  Vector tile[Rows][Vectors];
  KC_UNROLL_ALL
  for (int i = 0; i < Rows * Vectors; ++i)
    tile[i / Vectors][i % Vectors] = splat(Kind == Fold::kMax ? -Real{__builtin_inff()} : Real{});
  for (int64_t run = 0; run < taps.runs; ++run) {
    KC_UNROLL_ALL
    for (int i = 0; i < Rows; ++i) {
      const Real* tap = taps.a[run * taps.table_stride + row + i] + column;
      KC_UNROLL_ALL
      for (int j = 0; j < Vectors; ++j) {
        const auto x = load<Vector>(tap + j * kSide);
        if constexpr (Kind == Fold::kWeighted) {
          const Real* weights = taps.b + column / kColumns * taps.panel_stride + run * kColumns + j * kSide;
          tile[i][j] = multiply_add(x, load<Vector>(weights), tile[i][j]);
        } else {
          tile[i][j] = joined<Kind>(tile[i][j], x);
        }
      }
    }
  }
  KC_UNROLL_ALL
  for (int i = 0; i < Rows; ++i) {
    KC_UNROLL_ALL
    for (int j = 0; j < Vectors; ++j) {
      Real* to = taps.sums + (row + i) * taps.sums_stride + column + j * kSide;
      save(to, taps.add ? joined<Kind>(load<Vector>(to), tile[i][j]) : tile[i][j]);
    }
  }
}

template <Fold Kind, class Real>
void fold_as(const IndirectProduct<Real> taps) {
  constexpr int kRows = 4;
  constexpr int64_t kColumns = kPanelVectors * kLanesOf<Real>;
  const auto fold_rows = [&]<int Rows>(int64_t row) {
    int64_t column = 0;
    for (; column + kLanesOf<Real> < taps.columns; column += kColumns)
      fold_tile<Kind, Real, Rows, kPanelVectors>(taps, row, column);
    if (column < taps.columns) fold_tile<Kind, Real, Rows, 1>(taps, row, column);
  };
  int64_t row = 0;
  for (; row + kRows <= taps.rows; row += kRows) fold_rows.template operator()<kRows>(row);
  for (; row < taps.rows; ++row) fold_rows.template operator()<1>(row);
}

template <class Real>
void fold(Fold kind, const IndirectProduct<Real>& taps) {
  if (kind == Fold::kWeighted) return fold_as<Fold::kWeighted>(taps);
  kind == Fold::kSum ? fold_as<Fold::kSum>(taps) : fold_as<Fold::kMax>(taps);
}

template <class Real>
void divide(Real* x, int64_t count, Real divisor) {
  for (int64_t i = 0; i < count; i += kLanesOf<Real>) save(x + i, load<VectorOf<Real>>(x + i) / divisor);
}

template <class Real>
constexpr WindowKernels<Real> kWindowKernels{
    .lanes = kLanesOf<Real>,
    .panel_columns = kPanelVectors * kLanesOf<Real>,
    .gather = gather_for<Real>,
    .pack = pack<Real>,
    .multiply = multiply_indirect<Real>,
    .fold = fold<Real>,
    .divide = divide<Real>,
};

}  // namespace

extern constexpr ConvolutionKernels kConvolutionKernels{
    .f32 = kWindowKernels<float>,
    .f64 = kWindowKernels<double>,
    .winograd = {transform_filters, transform_tiles, transform_sums},
};

}  // namespace kernelc::cpu::KC_PATH
