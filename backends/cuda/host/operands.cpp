#include "backends/cuda/host/operands.hpp"

#include <algorithm>

namespace kernelc::cuda {

size_t size_product(std::initializer_list<int64_t> factors) {
  if (std::ranges::count(factors, 0) > 0) return 0;
  int64_t product = 1;
  for (const int64_t factor : factors) {
    if (__builtin_mul_overflow(product, factor, &product)) {
      throw plugin::Failure(KC_PLUGIN_OUT_OF_MEMORY, "an intermediate would need more than 2^63 bytes");
    }
  }
  return product;
}

// An axis of one element may have any stride. It takes the longest, so that threads spread along the other.
Matrices matrices_of(const kc_operand& operand) {
  const int64_t parts = operand.element == KC_ELEMENT_COMPLEX_F64 ? 2 : 1;
  Matrices x{data_of<double>(operand), parts * operand.strides[0], parts * operand.strides[1],
             parts * operand.strides[2]};
  if (operand.shape[1] == 1) {
    x.row_stride = std::abs(x.column_stride) + 1;
  } else if (operand.shape[2] == 1) {
    x.column_stride = std::abs(x.row_stride) + 1;
  }
  return x;
}

}  // namespace kernelc::cuda
