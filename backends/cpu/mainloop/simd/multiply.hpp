// The register tile of f64 products, and what is done with its sums.
#pragma once

#include "backends/cpu/simd/vectors.hpp"

namespace kernelc::cpu::KC_PATH {

inline Doubles add_products(Doubles sums, Doubles a, Doubles b) { return multiply_add(a, b, sums); }

// Each step multiplies kTileRows lanes of a, one at a time, by Vectors whole vectors of b, of which the first Held
// stay in registers.
template <int Held, class Vector, int Vectors>
[[gnu::always_inline]] inline void multiply_panels(const void* a_panel, const void* b_panel, int64_t steps,
                                                   Vector (&sums)[kTileRows][Vectors]) {
  using Lane = decltype(+Vector{}[0]);
  constexpr int64_t kStepBytes = Vectors * sizeof(Vector);
  constexpr int64_t kStepsAhead = 8;
  constexpr int64_t kLanesAhead = 2048 / sizeof(Lane);
  const auto* a = static_cast<const Lane*>(a_panel);
  const auto* b = static_cast<const char*>(b_panel);
#pragma GCC unroll 4
  for (int64_t step = 0; step < steps; ++step, a += kTileRows, b += kStepBytes) {
    // The wide tile's panel of b pushes a's out of the first cache.
    if (sizeof(Vector) == kLineBytes) __builtin_prefetch(a + kLanesAhead);
    Vector columns[Vectors];
    KC_UNROLL_ALL
    for (int j = 0; j < Held; ++j) {
      columns[j] = load<Vector>(b + j * sizeof(Vector));
      if (sizeof(Vector) == kLineBytes) __builtin_prefetch(b + kStepsAhead * kStepBytes + j * kLineBytes);
    }
    KC_UNROLL_ALL
    for (int i = 0; i < kTileRows; ++i) {
      const Vector row = load<Lane>(a + i) - Vector{};
      KC_UNROLL_ALL
      for (int j = Held; j < Vectors; ++j) {
        // Hides that the address is the same as for the last row.
        asm("" : "+r"(b));
        columns[j] = load<Vector>(b + j * sizeof(Vector));
      }
      KC_UNROLL_ALL
      for (int j = 0; j < Vectors; ++j) sums[i][j] = add_products(sums[i][j], row, columns[j]);
    }
  }
}

inline void multiply(const double* a, const double* b, int64_t size_k, const double* earlier,
                     int64_t earlier_stride, double* sums, int64_t stride) {
  // The earlier sums are fetched a row at a time, since all at once they would fill the queue of misses.
  constexpr int64_t kTermsForARow = 16;
  const int64_t fetching = earlier != nullptr ? lesser<int64_t>(size_k / kTermsForARow, kTileRows) : 0;
  Doubles tile[kTileRows][kTileVectors] = {};
  for (int64_t i = 0; i < fetching; ++i, a += kTermsForARow * kTileRows, b += kTermsForARow * kTileColumns) {
    const double* row = earlier + i * earlier_stride;
    KC_UNROLL_ALL
    for (int64_t j = 0; j < kTileColumns; j += kLineBytes / sizeof(double)) __builtin_prefetch(row + j);
    __builtin_prefetch(row + kTileColumns - 1);
    multiply_panels<kTileVectors>(a, b, kTermsForARow, tile);
  }
  multiply_panels<kTileVectors>(a, b, size_k - fetching * kTermsForARow, tile);
  KC_UNROLL_ALL
  for (int64_t i = 0; i < kTileRows; ++i) {
    KC_UNROLL_ALL
    for (int64_t j = 0; j < kTileVectors; ++j) {
      if (earlier != nullptr) tile[i][j] += load<Doubles>(earlier + i * earlier_stride + j * kLanes);
      save(sums + i * stride + j * kLanes, tile[i][j]);
    }
  }
}

inline double dot(const double* a, const double* b, int64_t size_k) {
  constexpr int64_t kChains = 4;
  Doubles chains[kChains] = {};
  int64_t t = 0;
  for (; t + kChains * kLanes <= size_k; t += kChains * kLanes) {
    KC_UNROLL_ALL
    for (int64_t i = 0; i < kChains; ++i) {
      chains[i] = multiply_add(load<Doubles>(a + t + i * kLanes), load<Doubles>(b + t + i * kLanes), chains[i]);
    }
  }
  const Doubles lanes = (chains[0] + chains[1]) + (chains[2] + chains[3]);
  double sum = 0;
  for (; t < size_k; ++t) sum += a[t] * b[t];
  for (int i = 0; i < kLanes; ++i) sum += lanes[i];
  return sum;
}

inline Doubles with_one_nan(Doubles x) {
  return magnitude(x) <= __builtin_inf() ? x : splat(numerics::double_from(numerics::kNanBits));
}

// numerics::Epilogue::apply. Without c, `c` is not read.
inline Doubles apply(const numerics::Epilogue& epilogue, Doubles product, const double* c) {
  Doubles result = product;
  if (epilogue.has_c || epilogue.alpha != 1) {
    result = fused(splat(epilogue.alpha), product, epilogue.has_c ? epilogue.beta * load<Doubles>(c) : Doubles{});
  }
  return with_one_nan(result);
}

inline void store(const double* products, int64_t stride, const uint64_t* skipped, const Destination& destination) {
  constexpr uint64_t kLaneMask = (1U << kLanes) - 1;
  const auto [epilogue, c, out, triangle] = destination;
  const bool is_cut = !triangle.covers(out.rows, out.columns);
  const bool contiguous = out.column_stride == 1 && (!epilogue.has_c || c.column_stride == 1);
  for (int64_t i = 0; i < out.rows; ++i, products += stride) {
    const uint64_t mask = (skipped != nullptr ? skipped[i] : 0) | (is_cut ? ~triangle.column_mask(i) : 0);
    for (int64_t first = 0; first < out.columns; first += kLanes) {
      if (contiguous && first + kLanes <= out.columns && ((mask >> first) & kLaneMask) == 0) {
        save(&out(i, first), apply(epilogue, load<Doubles>(products + first), &c(i, first)));
        continue;
      }
      for (int64_t j = first; j < lesser(first + kLanes, out.columns); ++j) {
        if (((mask >> j) & 1) == 0) out(i, j) = epilogue.apply(products[j], epilogue.has_c ? c(i, j) : 0);
      }
    }
  }
}

}  // namespace kernelc::cpu::KC_PATH
