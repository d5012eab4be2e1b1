// The IR that runs a product.
#pragma once

#include <compare>
#include <string>

#include "bindings/blas/product.hpp"

namespace kernelc::blas {

// All that a product's program depends on. Its arguments are the parts of a, b and c, real before imaginary; then,
// unless it is `direct`, those of alpha and beta. Its results are c's parts, in place.
struct Form {
  int width = 1;
  bool conjugates_a = false;
  bool conjugates_b = false;
  bool has_scalars_on_device = false;
  // kc.gemm takes alpha and beta as constants. Only the commonest get a program each, which writes c directly.
  bool direct = false;
  int alpha = 0;
  int beta = 0;

  explicit Form(const Product& product);
  std::string source() const;
  auto operator<=>(const Form&) const = default;
};

}  // namespace kernelc::blas
