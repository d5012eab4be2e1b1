// What host and kernels must agree on for a complex `gemm`.
#pragma once

#include "backends/cuda/ops/linear/gemm_arguments.hpp"
#include "numerics/exact/conjugation.hpp"

namespace kernelc::cuda {

// Its matrices are those of the real parts, and its sizes count complex entries.
struct ComplexGemmArguments {
  GemmArguments gemm;
  numerics::Conjugation conjugation;
};

// a has many rows, and b has few. A warp takes some of a's rows through one run of the terms.
struct ThinComplexArguments {
  static constexpr int kMostVectors = 4;

  GemmArguments gemm;
  numerics::Conjugation conjugation;
  int32_t warp_rows;  // 1 if its lanes lie along k, and else one for each lane
  int32_t runs;
  int64_t run_k;
  double* partials;  // [batch][m][n][run][part], if there are several runs

  KC_HD int64_t warps_in_run() const {
    return gemm.results.extent.batch * divide_up(gemm.results.extent.m, warp_rows);
  }
};

}  // namespace kernelc::cuda
