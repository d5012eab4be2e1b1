// What a vector path gives the rest of the plugin: its tile sizes, and the innermost loops. Threads, cache blocking
// and rare cases are the callers' job, and are compiled once, for the plainest processor.
#pragma once

#include "backends/cpu/core/view.hpp"
#include "numerics/exact/binary64.hpp"
#include "numerics/functions/triangle.hpp"

namespace kernelc::cpu {

// No path has larger tiles, and each path's sizes divide these.
inline constexpr int kMostTileRows = 8;
inline constexpr int kMostTileColumns = 48;
inline constexpr int kMostTileEntries = kMostTileRows * kMostTileColumns;

// Products of bytes take four to a word.
using Word = uint32_t;
inline constexpr int kWordBytes = 4;

inline constexpr int64_t kLineBytes = 64;

// Where rounded products go. Without c, `c` is never read.
struct Destination {
  numerics::Epilogue epilogue;
  Matrix c;
  Matrix out;
  numerics::Triangle triangle{};  // nothing outside it is written

  Destination block(int64_t i, int64_t j, int64_t height, int64_t width) const {
    return {epilogue, c.block(i, j, height, width), out.block(i, j, height, width), triangle.from(i, j)};
  }
  Destination transposed() const { return {epilogue, c.transposed(), out.transposed(), triangle.transposed()}; }
  bool is_untouched() const { return !triangle.meets(0, 0, out.rows, out.columns); }
};

struct DigitKernels;

struct Kernels {
  int lanes;  // doubles in a vector
  int tile_rows;
  int tile_columns;  // of a tile of doubles

  // Copies x to [panel][term][row], in panels of `height` rows (a multiple of `lanes`) and `terms` terms, padded
  // with zeros.
  void (*pack)(const Matrix& x, int64_t height, int64_t size_k, double* packed);
  // One tile, from two packed panels: sums = a · b + earlier. `earlier` may be null, or `sums` itself.
  void (*multiply)(const double* a, const double* b, int64_t size_k, const double* earlier, int64_t earlier_stride,
                   double* sums, int64_t stride);
  // All of a · bᵀ, with no packing. b has `lanes` rows at least, and a row stride of 1.
  void (*multiply_small)(const Matrix& a, const Matrix& b, const Destination& destination);
  // Of two contiguous runs.
  double (*dot)(const double* a, const double* b, int64_t size_k);
  // Applies the epilogue to at most 64 columns. `skipped` is null, or has for each row a mask of entries to leave.
  void (*store)(const double* products, int64_t stride, const uint64_t* skipped, const Destination& to);

  const DigitKernels* digits;  // the same path's loops over 8-bit digits
};

}  // namespace kernelc::cpu
