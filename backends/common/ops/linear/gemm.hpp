// The op `gemm`.
#pragma once

#include "backends/common/checks.hpp"
#include "numerics/exact/binary64.hpp"
#include "numerics/exact/conjugation.hpp"
#include "plan/ops/linear/gemm.gen.hpp"

namespace kernelc::backends {

struct GemmOp : ops::Gemm {
  explicit GemmOp(const plugin::Op& op) : Gemm(op) {
    const kc_element element = types.out.element;
    require_types(
        types.a.element == element && types.b.element == element && (!has_c || types.c.element == element), kName);
  }

  numerics::Epilogue epilogue{alpha, beta, has_c};
  numerics::Conjugation conjugation{conj_a, conj_b};
  bool is_complex = is_complex_element(types.out.element);
};

}  // namespace kernelc::backends
