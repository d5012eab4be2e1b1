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
    run_packed<1>(a, b, kernels.pack, kernels.pack, finish);
  }

 protected:
  // Packing turns each of b's rows, and each term, into `Parts` real ones. `block_columns` and `partial` count
  // those, and the triangle and `finish` count entries.
  template <int64_t Parts, class PackA, class PackB, class Finish>
  void run_packed(const Matrix& a, const Matrix& b, const PackA& pack_a, const PackB& pack_b,
                  const Finish& finish) const {
    const int64_t tile_width = kernels.tile_columns / Parts;
    for (int64_t term = 0; term == 0 || term < a.columns; term += kRunK / Parts) {
      const int64_t terms = lesser(kRunK / Parts, a.columns - term);
      const Run run{Parts * terms, term == 0, term + terms == a.columns};
      pack_a(a.column_block(term, terms), kernels.tile_rows, run.size_k, packed_a);
      for (int64_t left = 0; left < b.rows; left += block_columns / Parts) {
        const Matrix block = b.block(left, term, block_columns / Parts, terms);
        if (!triangle.meets(0, left, a.rows, block.rows)) continue;
        pack_b(block, kernels.tile_columns, run.size_k, packed_b);
        for (int64_t i = 0; i < a.rows; i += kernels.tile_rows) {
          for (int64_t j = 0; j < block.rows; j += tile_width) {
            if (!triangle.meets(i, left + j, kernels.tile_rows, tile_width)) continue;
            alignas(64) double sums[kMostTileEntries];
            add_run(run, packed_a + i * run.size_k, packed_b + Parts * j * run.size_k,
                    partial.block(i, Parts * (left + j), kernels.tile_rows, kernels.tile_columns), sums);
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
