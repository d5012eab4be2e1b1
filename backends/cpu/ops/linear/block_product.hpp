// One thread's share of a native FP64 product, blocked for the caches.
#pragma once

#include "backends/cpu/core/kernels.hpp"

namespace kernelc::cpu {

// Terms are summed in runs of this many, and the runs' sums are added in order. Nothing else decides the bits.
inline constexpr int64_t kRunK = 256;

// A panel of a stays in the first cache while it meets a block of b from the second.
struct BlockProduct {
  const Kernels& kernels;
  double* packed_a;               // for a's rows, rounded up to tiles, by kRunK or all terms
  double* packed_b;               // likewise for `block_columns`
  int64_t block_columns;          // whole tiles
  Matrix partial;                 // holds sums between runs; has contiguous rows, and is unused if there is one run
  numerics::Triangle triangle{};  // tiles outside it are skipped

  // Calls finish(row, column, sums) for each tile of a · bᵀ. The sums are [tile_rows][tile_columns].
  template <class Finish>
  void run(const Matrix& a, const Matrix& b, const Finish& finish) const {
    for (int64_t term = 0; term == 0 || term < a.columns; term += kRunK) {
      const int64_t size_k = lesser(kRunK, a.columns - term);
      const Run run{size_k, term == 0, term + size_k == a.columns};
      kernels.pack(a.column_block(term, size_k), kernels.tile_rows, size_k, packed_a);
      for (int64_t left = 0; left < b.rows; left += block_columns) {
        const Matrix block = b.block(left, term, block_columns, size_k);
        if (!triangle.meets(0, left, a.rows, block.rows)) continue;
        kernels.pack(block, kernels.tile_columns, size_k, packed_b);
        for (int64_t i = 0; i < a.rows; i += kernels.tile_rows) {
          for (int64_t j = 0; j < block.rows; j += kernels.tile_columns) {
            if (!triangle.meets(i, left + j, kernels.tile_rows, kernels.tile_columns)) continue;
            alignas(64) double sums[kMostTileEntries];
            add_run(run, packed_a + i * size_k, packed_b + j * size_k,
                    partial.block(i, left + j, kernels.tile_rows, kernels.tile_columns), sums);
            if (run.last) finish(i, left + j, sums);
          }
        }
      }
    }
  }

 private:
  struct Run {
    int64_t size_k;
    bool first;
    bool last;
  };

  // The total so far goes to `sums` after the last run, and otherwise to `kept`.
  void add_run(const Run& run, const double* a, const double* b, const Matrix& kept, double* sums) const {
    const int64_t width = kernels.tile_columns;
    if ((run.first && run.last) || (kept.rows == kernels.tile_rows && kept.columns == width)) {
      kernels.multiply(a, b, run.size_k, run.first ? nullptr : kept.data, kept.row_stride,
                       run.last ? sums : kept.data, run.last ? width : kept.row_stride);
      return;
    }
    kernels.multiply(a, b, run.size_k, nullptr, 0, sums, width);
    for (int64_t i = 0; i < kept.rows; ++i) {
      for (int64_t j = 0; j < kept.columns; ++j) {
        if (!run.first) sums[i * width + j] += kept(i, j);
        kept(i, j) = sums[i * width + j];
      }
    }
  }
};

}  // namespace kernelc::cpu
