// Packs complex matrices for the real loops, and stores complex results. Every Matrix here is of real parts, as
// matrix_of gives it.
#pragma once

#include "backends/cpu/core/kernels.hpp"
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

}  // namespace kernelc::cpu
