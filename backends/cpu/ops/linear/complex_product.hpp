// A complex product as one real product of twice the terms and twice the columns. Only packing knows the
// difference: a's parts lie side by side along k, and each entry of b becomes the 2 × 2 real matrix that multiplies
// by it.
//
// Every Matrix here is of real parts, as matrix_of gives it.
#pragma once

#include "backends/cpu/mainloop/complex_entries.hpp"
#include "backends/cpu/ops/linear/block_product.hpp"

namespace kernelc::cpu {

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
