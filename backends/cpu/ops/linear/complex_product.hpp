// A complex product as one real product of twice the terms and twice the columns. Only packing knows the
// difference: a's parts lie side by side along k, and each entry of b becomes the 2 × 2 real matrix that multiplies
// by it.
//
// Every Matrix here is of real parts, as matrix_of gives it.
#pragma once

#include "backends/cpu/ops/linear/block_product.hpp"
#include "numerics/exact/conjugation.hpp"

namespace kernelc::cpu {

// A complex matrix with contiguous rows, as a real one of twice the columns.
inline Matrix interleaved(const Matrix& x) { return {x.data, x.rows, 2 * x.columns, x.row_stride, 1}; }

// Copies x to [panel][2 term + part][row], in panels of `height` rows and `size_k` real terms, padded with zeros.
void pack_complex(const Kernels& kernels, const Matrix& x, int64_t height, int64_t size_k, double* packed);

// Copies b to [panel][2 term + a's part][2 row + the result's part], with the signs of those terms.
void pack_multipliers(const Matrix& b, numerics::Conjugation conjugation, int64_t height, double* packed);

// As Kernels::store, for at most 32 columns of interleaved products. `skipped` has a bit for each complex entry.
void store_complex(const Kernels& kernels, const double* products, int64_t stride, const uint64_t* skipped,
                   const Destination& to);

struct ComplexBlockProduct : BlockProduct {
  numerics::Conjugation conjugation;

  // A tile has tile_columns / 2 entries in a row, whose sums are interleaved.
  template <class Finish>
  void run(const Matrix& a, const Matrix& b, const Finish& finish) const {
    run_packed<2>(
        a, b,
        [&](const Matrix& x, int64_t height, int64_t size_k, double* to) {
          pack_complex(kernels, x, height, size_k, to);
        },
        [&](const Matrix& x, int64_t height, int64_t /*size_k*/, double* to) {
          pack_multipliers(x, conjugation, height, to);
        },
        finish);
  }
};

}  // namespace kernelc::cpu
