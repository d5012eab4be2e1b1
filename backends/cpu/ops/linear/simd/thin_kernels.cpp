// One path's loops of `thin_product`.
#include "backends/cpu/ops/linear/thin_kernels.hpp"
#include "backends/cpu/ops/core/simd/folds.hpp"

namespace kernelc::cpu::KC_PATH {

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

extern constexpr ThinKernels kThinKernels{multiply_along_k, multiply_along_rows};

}  // namespace kernelc::cpu::KC_PATH
