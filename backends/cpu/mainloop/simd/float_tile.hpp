// The register tile of f32 products.
#pragma once

#include "backends/cpu/mainloop/simd/pairs.hpp"

namespace kernelc::cpu::KC_PATH {

// Three quarters of the registers hold sums.
inline constexpr int64_t kFloatTileRows = kFloatLanes == 16 ? 12 : 6;
static_assert(kRowUnit % kFloatTileRows == 0);

template <bool IsPaired, int64_t Rows>
[[gnu::always_inline]] inline void add_terms(const float*& a, const float*& b, int64_t size_k,
                                             Floats (&tile)[Rows][kPanelVectors]) {
  constexpr int64_t kTermsAhead = 8;
#pragma GCC unroll 2
  for (int64_t term = 0; term < size_k; ++term, ++a, b += kPanelColumns) {
    Floats columns[kPanelVectors];
    KC_UNROLL_ALL
    for (int64_t j = 0; j < kPanelVectors; ++j) {
      columns[j] = load<Floats>(b + j * kFloatLanes);
      if (sizeof(Floats) == kLineBytes) __builtin_prefetch(b + kTermsAhead * kPanelColumns + j * kFloatLanes);
    }
    KC_UNROLL_ALL
    for (int64_t i = 0; i < Rows; ++i) {
      // As an integer, since two bf16 values may spell a signalling NaN.
      const auto row = Floats(load<int32_t>(a + i * kLeftStride) - Words{});
      KC_UNROLL_ALL
      for (int64_t j = 0; j < kPanelVectors; ++j) {
        if constexpr (IsPaired) {
          tile[i][j] = add_pair_products(row, columns[j], tile[i][j]);
        } else {
          tile[i][j] = multiply_add(row, columns[j], tile[i][j]);
        }
      }
    }
  }
}

template <bool IsPaired, int64_t Rows>
[[gnu::noinline]] void multiply_strip(const PanelProduct product) {
  // The sums are fetched a row at a time, since all at once they would fill the queue of misses.
  constexpr int64_t kTermsForARow = 8;
  const int64_t fetching = product.sums_are_far ? lesser(product.size_k / kTermsForARow, Rows) : 0;
  const float* next_strip = product.a + Rows * kLeftStride;
  for (int64_t column = 0; column < product.columns; column += kPanelColumns) {
    const FloatRows sums = product.sums.from(0, column);
    const float* a = product.a;
    const float* b = product.b + column / kPanelColumns * product.panel_stride;
    Floats tile[Rows][kPanelVectors] = {};
    for (int64_t i = 0; i < fetching; ++i) {
      __builtin_prefetch(sums[i]);
      __builtin_prefetch(sums[i] + kPanelColumns - 1);
      fetch_ahead(next_strip + i * kLeftStride + column / kPanelColumns * kLineFloats % kTileK);
      add_terms<IsPaired>(a, b, kTermsForARow, tile);
    }
    add_terms<IsPaired>(a, b, product.size_k - fetching * kTermsForARow, tile);
    KC_UNROLL_ALL
    for (int64_t i = 0; i < Rows; ++i) {
      KC_UNROLL_ALL
      for (int64_t j = 0; j < kPanelVectors; ++j) {
        float* to = sums[i] + j * kFloatLanes;
        save(to, product.add ? tile[i][j] + load<Floats>(to) : tile[i][j]);
      }
    }
  }
}

template <bool IsPaired>
void multiply_floats(const PanelProduct& product) {
  constexpr int64_t kThird = kFloatTileRows / 3;
  for (int64_t row = 0; row < product.rows; row += kFloatTileRows) {
    PanelProduct strip = product;
    strip.a += row * kLeftStride;
    strip.sums = product.sums.from(row, 0);
    switch (divide_up(product.rows - row, kThird)) {
      case 1:
        multiply_strip<IsPaired, kThird>(strip);
        break;
      case 2:
        multiply_strip<IsPaired, 2 * kThird>(strip);
        break;
      default:
        multiply_strip<IsPaired, kFloatTileRows>(strip);
    }
  }
}

}  // namespace kernelc::cpu::KC_PATH
