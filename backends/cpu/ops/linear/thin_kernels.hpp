// The vector loops of `thin_product`.
#pragma once

#include "backends/cpu/core/path_tables.hpp"

namespace kernelc::cpu {

struct ThinKernels {
  // Both add a · b to sums[vector · sum_stride + row]. b is [vectors, terms], with contiguous terms. In the first,
  // a has those too, and in the second contiguous rows.
  using Multiply = void (*)(const Matrix& a, const Matrix& b, double* sums, int64_t sum_stride);
  Multiply multiply_along_k;
  Multiply multiply_along_rows;
};

KC_TABLE_OF_EACH_PATH(ThinKernels, thin_kernels)

}  // namespace kernelc::cpu
