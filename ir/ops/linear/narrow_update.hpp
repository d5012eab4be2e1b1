// What becomes of the f32 sums of a kc.gemm: alpha · sum + beta · c, within its triangle.
#pragma once

#include <cmath>

#include "ir/fusion/fused_expr.hpp"
#include "ir/ops/linear/triangle.hpp"

namespace kernelc::ir {

struct NarrowUpdate {
  kc_element result;
  double alpha;
  double beta;  // 0 if there is no c
  TriangleMask mask;

  // f32 serves unless alpha or beta is out of its range.
  FusedExpr epilogue() const {
    const auto is_single = [](double factor) { return factor == 0 || std::isnormal(static_cast<float>(factor)); };
    const bool is_wide = !is_single(alpha) || !is_single(beta);
    const kc_element working = is_wide ? KC_ELEMENT_F64 : KC_ELEMENT_F32;
    FusedExpr expr;
    const auto times = [&](double factor, int value) {
      value = expr.cast(working, value);
      if (factor == 1) return value;
      return expr.apply("mulf", working,
                        {expr.real(working, is_wide ? factor : static_cast<float>(factor)), value});
    };
    int value = times(alpha, expr.in(KC_ELEMENT_F32));
    if (mask.c && beta != 0) value = expr.apply("addf", working, {value, times(beta, expr.load(result, *mask.c))});
    expr.store(0, mask.select(expr, expr.cast(result, value)));
    return expr;
  }
};

}  // namespace kernelc::ir
