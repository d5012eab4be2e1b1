// The transforms of F(2×2, 3×3), as Lavin and Gray give them in "Fast Algorithms for Convolutional Neural
// Networks". Each is a transform of four points along the columns, and then along the rows.
#pragma once

#include "backends/cpu/mainloop/simd/piece.hpp"

namespace kernelc::cpu::KC_PATH {

[[gnu::always_inline]] inline void filter_points(Floats a, Floats b, Floats c, Floats (&points)[4]) {
  const Floats ends = (a + c) * 0.5F;
  points[0] = a;
  points[1] = multiply_add(b, splat(0.5F), ends);
  points[2] = multiply_add(b, splat(-0.5F), ends);
  points[3] = c;
}

inline void transform_filters(const float* panel, int64_t channels, float* planes, int64_t plane_stride) {
  const int64_t size = channels * kPanelColumns;
  for (int64_t at = 0; at < size; at += kFloatLanes) {
    const auto tap = [&](int64_t number) { return load<Floats>(panel + number * size + at); };
    Floats columns[3][4];
    KC_UNROLL_ALL
    for (int j = 0; j < 3; ++j) filter_points(tap(j), tap(3 + j), tap(6 + j), columns[j]);
    float* to = planes + at;
    KC_UNROLL_ALL
    for (int i = 0; i < 4; ++i) {
      Floats row[4];
      filter_points(columns[0][i], columns[1][i], columns[2][i], row);
      KC_UNROLL_ALL
      for (int j = 0; j < 4; ++j, to += plane_stride) save(to, row[j]);
    }
  }
}

// One row of a tile's points, from the sum or the difference of two rows of its taps.
template <bool Adds>
[[gnu::always_inline]] inline void transform_tile_row(const float* const* one, const float* const* other,
                                                      int64_t table_stride, int64_t channels, float* planes,
                                                      int64_t plane_stride) {
  const float* left[4];
  const float* right[4];
  KC_UNROLL_ALL
  for (int j = 0; j < 4; ++j) {
    left[j] = one[j * table_stride];
    right[j] = other[j * table_stride];
  }
  for (int64_t at = 0; at < channels; at += kFloatLanes) {
    Floats row[4];
    KC_UNROLL_ALL
    for (int j = 0; j < 4; ++j) {
      const auto a = load<Floats>(left[j] + at);
      const auto b = load<Floats>(right[j] + at);
      row[j] = Adds ? a + b : a - b;
    }
    save(planes + at, row[0] - row[2]);
    save(planes + plane_stride + at, row[1] + row[2]);
    save(planes + 2 * plane_stride + at, row[2] - row[1]);
    save(planes + 3 * plane_stride + at, row[1] - row[3]);
  }
}

inline void transform_tiles(const float* const* taps, int64_t table_stride, int64_t tiles, int64_t channels,
                            float* planes, int64_t plane_stride, int64_t tile_stride) {
  for (int64_t tile = 0; tile < tiles; ++tile, planes += tile_stride) {
    const auto row = [&](int64_t i) { return taps + 4 * i * table_stride + tile; };
    transform_tile_row<false>(row(0), row(2), table_stride, channels, planes, plane_stride);
    transform_tile_row<true>(row(1), row(2), table_stride, channels, planes + 4 * plane_stride, plane_stride);
    transform_tile_row<false>(row(2), row(1), table_stride, channels, planes + 8 * plane_stride, plane_stride);
    transform_tile_row<false>(row(1), row(3), table_stride, channels, planes + 12 * plane_stride, plane_stride);
  }
}

inline bool transform_sums(const float* planes, int64_t plane_stride, int64_t tiles, int64_t columns, float* upper,
                           float* lower) {
  // Zero times a result is NaN unless that is finite.
  Floats probe{};
  for (int64_t tile = 0; tile < tiles; ++tile) {
    for (int64_t column = 0; column < columns; column += kFloatLanes) {
      const float* from = planes + tile * columns + column;
      Floats halves[2][4];
      KC_UNROLL_ALL
      for (int i = 0; i < 4; ++i) {
        Floats row[4];
        KC_UNROLL_ALL
        for (int j = 0; j < 4; ++j, from += plane_stride) row[j] = load<Floats>(from);
        halves[0][i] = row[0] + (row[1] + row[2]);
        halves[1][i] = (row[1] - row[2]) - row[3];
      }
      Floats all{};
      KC_UNROLL_ALL
      for (int j = 0; j < 2; ++j) {
        const Floats above = halves[j][0] + (halves[j][1] + halves[j][2]);
        const Floats below = (halves[j][1] - halves[j][2]) - halves[j][3];
        save(upper + (2 * tile + j) * columns + column, above);
        save(lower + (2 * tile + j) * columns + column, below);
        all += above + below;
      }
      probe = multiply_add(all, Floats{}, probe);
    }
  }
  return sum_of_lanes(probe) == 0;
}

}  // namespace kernelc::cpu::KC_PATH
