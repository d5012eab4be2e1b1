// The op `gemm`.
#pragma once

#include "backends/common/checks.hpp"
#include "numerics/exact/binary64.hpp"
#include "plan/ops/linear/gemm.gen.hpp"

namespace kernelc::backends {

struct GemmOp : ops::Gemm {
  explicit GemmOp(const plugin::Op& op) : Gemm(op) {}

  numerics::Epilogue epilogue{alpha, beta, has_c};
};

}  // namespace kernelc::backends
