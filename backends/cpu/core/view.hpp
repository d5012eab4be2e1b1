// Strided views of doubles, and the arithmetic of cutting them into blocks.
#pragma once

#include <kernelc/plugin.h>

#include "numerics/portable.hpp"

namespace kernelc::cpu {

using numerics::divide_up;
using numerics::greater;
using numerics::lesser;
using numerics::round_up;

constexpr int64_t round_down(int64_t x, int64_t unit) { return x / unit * unit; }
// Never less than one unit.
constexpr int64_t whole_units(int64_t x, int64_t unit) { return greater<int64_t>(x / unit, 1) * unit; }
// The size, in whole units, of the blocks that cut `size` most evenly into at most `parts`.
constexpr int64_t even_block(int64_t size, int64_t parts, int64_t unit) {
  return round_up(greater<int64_t>(divide_up(size, parts), 1), unit);
}

// An empty tensor may have no address, and C++ allows no offset from null.
template <class T>
[[gnu::always_inline]] inline T* advanced(T* data, int64_t offset) {
  return data == nullptr ? nullptr : data + offset;
}

// In an operand, the columns are the terms of the sum.
struct Matrix {
  double* data = nullptr;
  int64_t rows = 0;
  int64_t columns = 0;
  int64_t row_stride = 0;
  int64_t column_stride = 0;

  double& operator()(int64_t i, int64_t j) const { return data[i * row_stride + j * column_stride]; }
  Matrix transposed() const { return {data, columns, rows, column_stride, row_stride}; }

  // Cut short at the edges.
  Matrix block(int64_t i, int64_t j, int64_t height, int64_t width) const {
    return {advanced(data, i * row_stride + j * column_stride), lesser(height, rows - i),
            lesser(width, columns - j), row_stride, column_stride};
  }
  Matrix row_block(int64_t i, int64_t height) const { return block(i, 0, height, columns); }
  Matrix column_block(int64_t j, int64_t width) const { return block(0, j, rows, width); }
};

// Of a complex tensor it gives the real parts. Each imaginary part is the double after its real one.
inline Matrix matrix_of(const kc_operand& tensor, int64_t batch) {
  const int64_t parts = tensor.element == KC_ELEMENT_COMPLEX_F64 ? 2 : 1;
  return {advanced(static_cast<double*>(tensor.data), batch * tensor.strides[0] * parts), tensor.shape[1],
          tensor.shape[2], tensor.strides[1] * parts, tensor.strides[2] * parts};
}

// The three sizes of any operand of a matrix product.
struct Shape {
  int64_t batches;
  int64_t rows;
  int64_t columns;

  Shape(int64_t count, int64_t height, int64_t width) : batches(count), rows(height), columns(width) {}
  explicit Shape(const kc_operand& x) : batches(x.shape[0]), rows(x.shape[1]), columns(x.shape[2]) {}
  int64_t entries() const { return batches * rows * columns; }
};

}  // namespace kernelc::cpu
