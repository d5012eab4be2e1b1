// The register tile of float_tile.hpp, for an IndirectProduct.
#pragma once

#include "backends/cpu/mainloop/indirect_product.hpp"
#include "backends/cpu/mainloop/simd/float_tile.hpp"

namespace kernelc::cpu::KC_PATH {

template <class Real>
using VectorOf = decltype(splat(Real{}));
template <class Real>
inline constexpr int64_t kLanesOf = sizeof(VectorOf<Real>) / sizeof(Real);

template <class Real, int Rows>
[[gnu::always_inline]] inline void add_term(const Real* const (&a)[Rows], int64_t term, const Real* b,
                                            VectorOf<Real> (&tile)[Rows][kPanelVectors]) {
  VectorOf<Real> columns[kPanelVectors];
  KC_UNROLL_ALL
  for (int64_t j = 0; j < kPanelVectors; ++j) columns[j] = load<VectorOf<Real>>(b + j * kLanesOf<Real>);
  KC_UNROLL_ALL
  for (int i = 0; i < Rows; ++i) {
    const VectorOf<Real> row = splat(a[i][term]);
    KC_UNROLL_ALL
    for (int64_t j = 0; j < kPanelVectors; ++j) tile[i][j] = multiply_add(row, columns[j], tile[i][j]);
  }
}

template <class Real, int Rows>
[[gnu::noinline]] void multiply_indirect_strip(const IndirectProduct<Real>& product, int64_t first_row) {
  using Vector = VectorOf<Real>;
  constexpr int64_t kColumns = kPanelVectors * kLanesOf<Real>;
  constexpr int64_t kTermsForAPair = 8;
  const char* const* next_pair = product.ahead->next;
  const char* const* const last_pair = product.ahead->end;
  const int64_t terms = product.run_terms;
  for (int64_t column = 0; column < product.columns; column += kColumns) {
    const Real* b = product.b + column / kColumns * product.panel_stride;
    Vector tile[Rows][kPanelVectors] = {};
    for (int64_t run = 0; run < product.runs; ++run) {
      const Real* a[Rows];
      KC_UNROLL_ALL
      for (int i = 0; i < Rows; ++i)
        a[i] = product.a[run * product.table_stride + first_row + i] + product.a_offset;
      // The loops stay rolled: unrolled, g++ moves the sums from register to register.
      int64_t term = 0;
      while (next_pair < last_pair && term + kTermsForAPair <= terms) {
        fetch_ahead(*next_pair);
        fetch_ahead(*next_pair++ + kLineBytes);
#pragma GCC unroll 1
        for (const int64_t end = term + kTermsForAPair; term < end; ++term, b += kColumns)
          add_term(a, term, b, tile);
      }
      for (; term < terms; ++term, b += kColumns) add_term(a, term, b, tile);
    }
    Real* sums = product.sums + first_row * product.sums_stride + column;
    const int64_t stride = product.sums_stride;
    if (product.add) {
      KC_UNROLL_ALL
      for (int i = 0; i < Rows; ++i) {
        KC_UNROLL_ALL
        for (int64_t j = 0; j < kPanelVectors; ++j)
          tile[i][j] += load<Vector>(sums + i * stride + j * kLanesOf<Real>);
      }
    }
    KC_UNROLL_ALL
    for (int i = 0; i < Rows; ++i) {
      KC_UNROLL_ALL
      for (int64_t j = 0; j < kPanelVectors; ++j) save(sums + i * stride + j * kLanesOf<Real>, tile[i][j]);
    }
  }
  product.ahead->next += next_pair - product.ahead->next;
}

// The rows are shared evenly among the strips, since a short one would wait for its own sums.
template <class Real>
void multiply_indirect(const IndirectProduct<Real>& product) {
  for (int64_t row = 0, strips = divide_up(product.rows, kFloatTileRows); strips > 0; --strips) {
    const int64_t rows =
        product.rows - row == strips * kFloatTileRows ? kFloatTileRows : (product.rows - row) / strips;
    with_count<kFloatTileRows>(rows, [&](auto count) { multiply_indirect_strip<Real, count.value>(product, row); });
    row += rows;
  }
}

}  // namespace kernelc::cpu::KC_PATH
