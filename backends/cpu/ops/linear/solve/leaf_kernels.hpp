// The vector loops of the dense solves' leaves. They work on packed copies, in which rows are contiguous and the
// two parts of a complex column lie apart.
#pragma once

#include <kernelc/elements.hpp>

#include "backends/cpu/core/path_tables.hpp"

namespace kernelc::cpu {

// A matrix of any of the four types. Strides are in bytes.
struct LeafMatrix {
  char* data;
  int64_t rows;
  int64_t columns;
  int64_t row_stride;
  int64_t column_stride;
  int64_t part_stride;

  char* at(int64_t i, int64_t j) const { return data + i * row_stride + j * column_stride; }
  LeafMatrix transposed() const { return {data, columns, rows, column_stride, row_stride, part_stride}; }
  // With the last column first.
  LeafMatrix mirrored() const {
    return {at(0, columns - 1), rows, columns, row_stride, -column_stride, part_stride};
  }
  bool rows_are_closer() const {
    return columns == 1 || (rows != 1 && greater(row_stride, -row_stride) < greater(column_stride, -column_stride));
  }

  // Cut short at the edges.
  LeafMatrix block(int64_t i, int64_t j, int64_t height, int64_t width) const {
    return {at(i, j), lesser(height, rows - i), lesser(width, columns - j), row_stride, column_stride, part_stride};
  }
  LeafMatrix row_block(int64_t i, int64_t height) const { return block(i, 0, height, columns); }
};

// How a matrix of factors is read. A factor multiplies a whole column of a packed matrix.
struct FactorForm {
  bool negated = false;  // apart from a triangle's diagonal
  bool conj = false;
  bool is_triangle = false;  // a lower one
  bool unit_diagonal = false;
};

// The columns that a factorisation takes one at a time.
inline constexpr int64_t kLeafStrip = 8;

// Those of one element type. Any of them may overwrite `tile_rows` rows past the end of a packed matrix.
struct TypedLeafKernels {
  int64_t part_bytes;
  int64_t parts;
  int64_t tile_rows;

  void (*copy)(const LeafMatrix& from, const LeafMatrix& to);
  void (*copy_lower)(const LeafMatrix& from, const LeafMatrix& to);
  // `from` is [results, terms]. It takes room for whole strips of results.
  void (*pack_factors)(const LeafMatrix& from, const FactorForm& form, void* factors);
  // c += a · factorsᵀ.
  void (*add_products)(const LeafMatrix& c, const LeafMatrix& a, const void* factors);
  // These replace each row of x, of which there are `tile_rows` at most. The first takes negated factors.
  void (*solve)(const LeafMatrix& x, const void* triangle, bool unit_diagonal);
  void (*multiply)(const LeafMatrix& x, const void* triangle, bool unit_diagonal);
  // These factor a's columns from `begin` to `end`, which have had the terms of all earlier ones. They give the
  // first column that fails, counted from 1, or else 0. The first swaps whole rows.
  int64_t (*factor_lu)(const LeafMatrix& a, int64_t begin, int64_t end, int64_t* pivots);
  int64_t (*factor_cholesky)(const LeafMatrix& a, int64_t begin, int64_t end);
};

struct LeafKernels {
  const TypedLeafKernels& of(kc_element element) const {
    return typed[is_complex_element(element) ? 1 : 0][part_element(element) == KC_ELEMENT_F64 ? 1 : 0];
  }

  TypedLeafKernels typed[2][2];
};

KC_TABLE_OF_EACH_PATH(LeafKernels, leaf_kernels)

}  // namespace kernelc::cpu
