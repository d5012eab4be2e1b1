// Copies a strided block into panels whose rows lie along the lanes of vectors.
#pragma once

#include "backends/cpu/simd/transpose.hpp"

namespace kernelc::cpu::KC_PATH {

// One vector's worth of rows, from `first` on. There may be fewer rows, or none.
inline void pack_lanes(const Matrix x, int64_t first, int64_t height, int64_t size_k, double* to) {
  for (int64_t t = first; t < size_k; ++t) save(to + t * height, Doubles{});
  for (int64_t i = 0; i < x.rows; ++i) {
    for (int64_t t = first; t < x.columns; ++t) to[t * height + i] = x(i, t);
  }
}

// One vector's worth of rows whose terms are contiguous. Returns the number of terms done.
inline int64_t pack_by_transposing(const Matrix x, int64_t height, double* to) {
  int64_t t = 0;
  for (; t + kLanes <= x.columns; t += kLanes) {
    Doubles square[kLanes];
    KC_UNROLL_ALL
    for (int64_t i = 0; i < kLanes; ++i) {
      const double* from = x.data + i * x.row_stride + t;
      square[i] = load<Doubles>(from);
      __builtin_prefetch(from + kLanes * x.row_stride, 0, 2);
    }
    transpose(square);
    KC_UNROLL_ALL
    for (int64_t i = 0; i < kLanes; ++i) save(to + (t + i) * height, square[i]);
  }
  return t;
}

// Whole vectors of rows that are contiguous. It goes along memory, a few terms at a time.
inline void pack_by_copying(const Matrix x, int64_t height, int64_t size_k, double* packed) {
  constexpr int64_t kTerms = 8;
  for (int64_t first = 0; first < x.columns; first += kTerms) {
    const int64_t end = lesser(first + kTerms, x.columns);
    double* panel = packed;
    for (int64_t top = 0; top < x.rows; top += height, panel += height * size_k) {
      const int64_t rows = lesser(height, x.rows - top);
      for (int64_t t = first; t < end; ++t) {
        const double* from = x.data + t * x.column_stride + top;
        for (int64_t i = 0; i < rows; i += kLanes) {
          save(panel + t * height + i, load<Doubles>(from + i));
          __builtin_prefetch(from + kTerms * x.column_stride + i, 0, 2);
        }
      }
    }
  }
}

inline void pack(const Matrix& x, int64_t height, int64_t size_k, double* packed) {
  const int64_t copied = x.row_stride == 1 ? x.rows / kLanes * kLanes : 0;
  if (copied > 0) pack_by_copying(x.row_block(0, copied), height, size_k, packed);
  for (int64_t top = 0; top < x.rows; top += height, packed += height * size_k) {
    for (int64_t i = 0; i < height; i += kLanes) {
      const Matrix lanes = x.row_block(top + i, kLanes);
      int64_t done = 0;
      if (top + i < copied) {
        done = x.columns;
      } else if (x.column_stride == 1 && lanes.rows == kLanes) {
        done = pack_by_transposing(lanes, height, packed + i);
      }
      if (done < size_k) pack_lanes(lanes, done, height, size_k, packed + i);
    }
  }
}

}  // namespace kernelc::cpu::KC_PATH
