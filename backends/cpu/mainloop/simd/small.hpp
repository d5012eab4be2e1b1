// Native FP64 products that are too small to repay packing. Each sum runs over the terms in order, as in
// `multiply`, so the bits are the same.
#pragma once

#include "backends/cpu/mainloop/simd/multiply.hpp"

namespace kernelc::cpu::KC_PATH {

// The tile at (row, column), less its first `done` columns. Rows past a's last repeat that one.
template <int Vectors>
void multiply_in_place(const Matrix& a, const Matrix& b, int64_t row, int64_t column, int64_t done,
                       const Destination& destination) {
  const double* rows[kTileRows];
  KC_UNROLL_ALL
  for (int64_t i = 0; i < kTileRows; ++i) rows[i] = &a(lesser(row + i, a.rows - 1), 0);
  Doubles tile[kTileRows][Vectors] = {};
  const double* columns = b.data + column;
  for (int64_t left = a.columns, at = 0; left > 0; --left, at += a.column_stride, columns += b.column_stride) {
    Doubles terms[Vectors];
    KC_UNROLL_ALL
    for (int64_t j = 0; j < Vectors; ++j) terms[j] = load<Doubles>(columns + j * kLanes);
    KC_UNROLL_ALL
    for (int i = 0; i < kTileRows; ++i) {
      KC_UNROLL_ALL
      for (int j = 0; j < Vectors; ++j) tile[i][j] = multiply_add(splat(rows[i][at]), terms[j], tile[i][j]);
    }
  }
  const auto for_each_vector = [&](const auto& visit) __attribute__((always_inline)) {
    KC_UNROLL_ALL
    for (int64_t i = 0; i < kTileRows; ++i) {
      KC_UNROLL_ALL
      for (int64_t j = 0; j < Vectors; ++j) visit(i, j * kLanes, tile[i][j]);
    }
  };
  const numerics::Epilogue& epilogue = destination.epilogue;
  if (done == 0 && row + kTileRows <= a.rows && destination.out.column_stride == 1 && !epilogue.has_c &&
      epilogue.alpha == 1 && destination.triangle.covers(a.rows, b.rows)) {
    double* const out = &destination.out(row, column);
    const int64_t stride = destination.out.row_stride;
    return for_each_vector(
        [&](int64_t i, int64_t j, Doubles sums) { save(out + i * stride + j, with_one_nan(sums)); });
  }
  alignas(64) double held[kTileRows * kTileColumns];
  for_each_vector([&](int64_t i, int64_t j, Doubles sums) { save(held + i * kTileColumns + j, sums); });
  store(held + done, kTileColumns, nullptr,
        destination.block(row, column + done, kTileRows, int64_t{Vectors} * kLanes - done));
}

inline void multiply_small(const Matrix& a, const Matrix& b, const Destination& destination) {
  for (int64_t done = 0; done < b.rows;) {
    const int64_t left = (b.rows - done) / kLanes;
    // A tile of one vector is bound by its loads, so none is left over if that can be helped.
    const int64_t vectors = left == kTileVectors + 1 ? 2 : lesser<int64_t>(greater<int64_t>(left, 1), kTileVectors);
    // The last vector steps back over columns that are done, so that it reads nothing past the end.
    const int64_t column = lesser(done, b.rows - kLanes);
    static constexpr decltype(&multiply_in_place<1>) kByWidth[] = {multiply_in_place<1>, multiply_in_place<2>,
                                                                   multiply_in_place<kTileVectors>};
    const auto multiply_tile = kByWidth[lesser<int64_t>(vectors, 3) - 1];
    for (int64_t row = 0; row < a.rows; row += kTileRows)
      multiply_tile(a, b, row, column, done - column, destination);
    done = column + vectors * kLanes;
  }
}

}  // namespace kernelc::cpu::KC_PATH
