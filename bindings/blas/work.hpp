// What is left of a call, so that someone else can finish it if a device fails.
#pragma once

#include <vector>

#include "bindings/blas/product.hpp"

namespace kernelc::blas {

struct Work {
  std::vector<Product> parts;  // of c, which are yet to be computed
  bool has_written = false;    // c is no longer as the caller gave it
};

}  // namespace kernelc::blas
