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

// One vector's worth of filters. There may be fewer, or none.
template <class Real, class Element>
void pack_lanes(const FilterPiece piece, const Element* from, int64_t filters, Real* to) {
  constexpr int64_t kSide = kLanesOf<Real>;
  constexpr int64_t kColumns = kPanelVectors * kSide;
  int64_t run = 0;
  const auto put = [&](VectorOf<Real> x) {
    save(to + run * piece.run_terms * kColumns, x);
    if (++run < piece.runs) return;
    run = 0;
    to += kColumns;
  };
  int64_t term = 0;
  for (; piece.term_stride == 1 && filters >= kSide && term + kSide <= piece.terms; term += kSide) {
    VectorOf<Real> square[kSide];
    KC_UNROLL_ALL
    for (int64_t i = 0; i < kSide; ++i) square[i] = load_whole<Real>(from + i * piece.filter_stride + term);
    transpose(square);
    KC_UNROLL_ALL
    for (int64_t i = 0; i < kSide; ++i) put(square[i]);
  }
  for (; term < piece.terms; ++term)
    put(load_some<Real>(from + term * piece.term_stride, piece.filter_stride, filters));
}

template <class Real>
void pack(const FilterPiece& piece, Real* panels, int64_t panel_stride) {
  constexpr int64_t kColumns = kPanelVectors * kLanesOf<Real>;
  with_element<Real>(piece.element, [&]<class Element>(const Element*) {
    for (int64_t first = 0; first < round_up(piece.filters, kColumns); first += kLanesOf<Real>) {
      pack_lanes(piece,
                 static_cast<const Element*>(piece.data) + lesser(first, piece.filters - 1) * piece.filter_stride,
                 piece.filters - first, panels + first / kColumns * panel_stride + first % kColumns);
    }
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
