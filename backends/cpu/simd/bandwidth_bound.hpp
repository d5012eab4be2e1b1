// The loops of stencils and thin products.
#pragma once

#include "backends/cpu/ops/core/simd/folds.hpp"
#include "backends/cpu/simd/float_layer.hpp"

namespace kernelc::cpu::KC_PATH {

// Calls visit(std::integral_constant) with a count from 1 to `Most`.
template <int Most, class Visit>
void with_count(int64_t count, const Visit& visit) {
  if constexpr (Most > 1) {
    if (count < Most) return with_count<Most - 1>(count, visit);
  }
  visit(std::integral_constant<int, Most>{});
}

inline double fused(double a, double b, double c) { return __builtin_fma(a, b, c); }
inline float fused(float a, float b, float c) { return __builtin_fmaf(a, b, c); }

// If it `Resumes`, `out` holds the sums of earlier taps.
template <int Taps, bool Resumes, class Real>
[[gnu::always_inline]] inline void weigh_some(const Real* const* given, const Real* weights, Real* __restrict out,
                                              int64_t count, const Real* next) {
  using Vector = std::conditional_t<std::is_same_v<Real, double>, Doubles, Floats>;
  constexpr int64_t kWidth = sizeof(Vector) / sizeof(Real);
  // Several sums at a time, since each is one chain of multiply-adds.
  constexpr int kChains = 4;
  const Real* rows[Taps];
  Real kept[Taps];
  KC_UNROLL_ALL
  for (int p = 0; p < Taps; ++p) {
    rows[p] = given[p];
    kept[p] = weights[p];
  }
  const auto weigh = [&]<class T, int Count>(int64_t i, T zero, std::integral_constant<int, Count>) {
    T sums[Count];
    KC_UNROLL_ALL
    for (int p = 0; p < Taps; ++p) {
      KC_UNROLL_ALL
      for (int j = 0; j < Count; ++j) {
        const T term = load<T>(rows[p] + i + j * kWidth);
        if (p == 0 && Resumes) sums[j] = load<T>(out + i + j * kWidth);
        sums[j] = p == 0 && !Resumes ? (kept[p] - zero) * term : fused(kept[p] - zero, term, sums[j]);
      }
    }
    KC_UNROLL_ALL
    for (int j = 0; j < Count; ++j) {
      save(out + i + j * kWidth, sums[j]);
      __builtin_prefetch(next + i + j * kWidth, 0, 2);
    }
  };
  constexpr std::integral_constant<int, 1> kOne;
  int64_t i = 0;
  // A run starts after the boundary's points. From the next aligned one, most taps read whole cache lines.
  if (!Resumes && count >= 2 * kWidth) {
    weigh(0, Vector{}, kOne);
    i = kWidth - reinterpret_cast<uintptr_t>(out) / sizeof(Real) % kWidth;
  }
  for (; i + kChains * kWidth <= count; i += kChains * kWidth)
    weigh(i, Vector{}, std::integral_constant<int, kChains>{});
  for (; i + kWidth <= count; i += kWidth) weigh(i, Vector{}, kOne);
  __builtin_prefetch(next + count - 1, 0, 2);
  if (i < count && i > 0 && !Resumes) return weigh(count - kWidth, Vector{}, kOne);
  for (; i < count; ++i) weigh(i, Real{}, kOne);
}

template <class Real>
[[gnu::flatten]] void weigh_rows(const Real* const* rows, const Real* weights, int64_t taps, Real* out,
                                 int64_t count, const Real* next) {
  // As many as there are registers for their addresses.
  constexpr int kMostTaps = 9;
  const int64_t first_taps = (taps - 1) % kMostTaps + 1;
  with_count<kMostTaps>(first_taps,
                        [&](auto some) { weigh_some<some.value, false>(rows, weights, out, count, next); });
  for (int64_t first = first_taps; first < taps; first += kMostTaps)
    weigh_some<kMostTaps, true>(rows + first, weights + first, out, count, next);
}

// Only whole cache lines are streamed.
inline void stream_bytes(void* destination, const void* source, int64_t bytes) {
  constexpr int64_t kLine = 64;
  auto* to = static_cast<char*>(destination);
  const auto* from = static_cast<const char*>(source);
  int64_t i = lesser<int64_t>(-reinterpret_cast<uintptr_t>(to) % kLine, bytes);
  __builtin_memcpy(to, from, i);
  for (const int64_t end = i + round_down(bytes - i, kLine); i < end; i += sizeof(Floats))
    stream(to + i, load<Floats>(from + i));
  __builtin_memcpy(to + i, from + i, bytes - i);
}

// ---- Thin products ----

template <int Rows, int Vectors>
[[gnu::flatten]] void dot_rows(const Matrix& a, const Matrix& b, double* sums, int64_t sum_stride) {
  Doubles lanes[Rows][Vectors] = {};
  const auto step = [&](int64_t term, int64_t count) {
    Doubles x[Rows];
    KC_UNROLL_ALL
    for (int r = 0; r < Rows; ++r) x[r] = load_terms(a.data + r * a.row_stride + term, count, 0);
    KC_UNROLL_ALL
    for (int v = 0; v < Vectors; ++v) {
      const Doubles y = load_terms(b.data + v * b.row_stride + term, count, 0);
      KC_UNROLL_ALL
      for (int r = 0; r < Rows; ++r) lanes[r][v] = multiply_add(x[r], y, lanes[r][v]);
    }
  };
  int64_t term = 0;
  for (; term + kLanes <= a.columns; term += kLanes) step(term, kLanes);
  if (term < a.columns) step(term, a.columns - term);
  KC_UNROLL_ALL
  for (int i = 0; i < Rows * Vectors; ++i)
    sums[i / Rows * sum_stride + i % Rows] += total_of(lanes[i % Rows][i / Rows]);
}

inline void multiply_along_k(const Matrix& a, const Matrix& b, double* sums, int64_t sum_stride) {
  // Four rows' sums for this many vectors leave some registers free.
  constexpr int kRows = 4;
  constexpr int kVectors = kLanes == 8 ? 4 : 2;
  for (int64_t row = 0; row < a.rows;) {
    const int64_t rows = a.rows - row >= kRows ? kRows : 1;
    for (int64_t first = 0; first < b.rows; first += kVectors) {
      with_count<kVectors>(b.rows - first, [&](auto some) {
        (rows == kRows ? dot_rows<kRows, some.value>
                       : dot_rows<1, some.value>)(a.row_block(row, rows), b.row_block(first, some.value),
                                                  sums + first * sum_stride + row, sum_stride);
      });
    }
    row += rows;
  }
}

// The sums have room for whole vectors.
template <int Terms>
[[gnu::flatten]] void add_columns(const Matrix& a, const Matrix& b, double* sums, int64_t sum_stride) {
  for (int64_t row = 0; row < a.rows; row += kLanes) {
    Doubles x[Terms];
    KC_UNROLL_ALL
    for (int t = 0; t < Terms; ++t) x[t] = load_terms(a.data + t * a.column_stride + row, a.rows - row, 0);
    for (int64_t v = 0; v < b.rows; ++v) {
      auto sum = load<Doubles>(sums + v * sum_stride + row);
      KC_UNROLL_ALL
      for (int t = 0; t < Terms; ++t) sum = multiply_add(x[t], splat(b.data[v * b.row_stride + t]), sum);
      save(sums + v * sum_stride + row, sum);
    }
  }
}

inline void multiply_along_rows(const Matrix& a, const Matrix& b, double* sums, int64_t sum_stride) {
  constexpr int kTerms = 8;
  for (int64_t term = 0; term < a.columns;) {
    const int64_t terms = a.columns - term >= kTerms ? kTerms : 1;
    (terms == kTerms ? add_columns<kTerms> : add_columns<1>)(a.column_block(term, terms),
                                                             b.column_block(term, terms), sums, sum_stride);
    term += terms;
  }
}

}  // namespace kernelc::cpu::KC_PATH
