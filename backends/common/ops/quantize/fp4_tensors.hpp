// The tensors of `quantize_fp4` and `dequantize_fp4`, as plain data. Hosts and CUDA kernels both compile this file.
#pragma once

#include "backends/common/fusion/expr_arguments.hpp"
#include "numerics/narrow/fp4.hpp"

namespace kernelc::backends {

struct Fp4Tensors {
  Strided wide;
  Strided data;
  Strided scales;
  Strided tensor_scale;  // it has no data if there is none, and strides of 0 within a matrix
  int64_t sizes[kAxes];  // of the wide tensor
  int64_t all_rows;

  KC_HD int64_t columns() const { return sizes[kColumnAxis]; }
};

}  // namespace kernelc::backends
