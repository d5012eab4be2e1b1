// How matrices lie in device memory. Host and kernels both compile this file.
#pragma once

#include "numerics/exact/binary64.hpp"

namespace kernelc::cuda {

using numerics::divide_up;
using numerics::round_up;

// A batch of strided f64 matrices. An operand's columns are its terms.
struct Matrices {
  double* data;
  int64_t batch_stride;
  int64_t row_stride;
  int64_t column_stride;

  KC_HD double* at(int64_t matrix, int64_t row, int64_t column) const {
    return data + matrix * batch_stride + row * row_stride + column * column_stride;
  }
  // Whether neighbouring threads should take neighbouring rows, rather than columns, for their reads to coalesce.
  KC_HD bool rows_are_closer() const {
    return numerics::greater(row_stride, -row_stride) < numerics::greater(column_stride, -column_stride);
  }
};

// The size of a batch of results.
struct Extent {
  int64_t batch;
  int64_t m;
  int64_t n;

  KC_HD int64_t tiles(int rows, int columns) const { return batch * divide_up(m, rows) * divide_up(n, columns); }
};

}  // namespace kernelc::cuda
