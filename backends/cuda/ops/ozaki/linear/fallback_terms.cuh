// One real sum of a product: an entry, or one part of a complex entry.
#pragma once

#include "backends/cuda/device/block.cuh"
#include "backends/cuda/ops/linear/complex/complex_tile.cuh"
#include "backends/cuda/ops/ozaki/linear/arguments.hpp"

namespace kernelc::cuda {

// `Parts` is 2 for a complex product, in which a's terms are its parts in turn.
template <int Parts>
struct FallbackTerms {
  const FallbackArguments& job;
  int64_t matrix;
  int64_t row;
  int64_t column;
  int part;

  KC_HD int64_t count() const { return Parts * job.gemm.size_k; }

  // Both operands of a term.
  KC_HD double2 operator()(int64_t term) const {
    const int a_part = static_cast<int>(term) & (Parts - 1);
    const int64_t place = term >> (Parts - 1);
    const double b = load_global(job.gemm.b.at(matrix, column, place) + (a_part ^ part));
    return {load_global(job.gemm.a.at(matrix, row, place) + a_part),
            with_sign_flipped(b, Parts == 2 && job.conjugation.negates(part, a_part))};
  }

  KC_HD void write(double sum) const { job.gemm.results.write(matrix, row, column, sum, part); }
};

}  // namespace kernelc::cuda
