// What host and kernels must agree on for `matmul_siblings`.
#pragma once

#include "backends/cuda/ops/linear/matmul_arguments.hpp"

namespace kernelc::cuda {

// The work list is the first product's passes, then the second's, and so on. A product may have none.
struct SiblingArguments {
  static constexpr int kMostProducts = 3;

  MatmulArguments products[kMostProducts];
  uint32_t ends[kMostProducts];      // of each product's passes
  int32_t epilogues[kMostProducts];  // places in the traits' Epilogues
  int32_t first;                     // the first product that has passes

  KC_HD uint32_t passes() const { return ends[kMostProducts - 1]; }
};

// The limit of CUDA 12.1 and later.
static_assert(sizeof(SiblingArguments) <= 32764);

}  // namespace kernelc::cuda
