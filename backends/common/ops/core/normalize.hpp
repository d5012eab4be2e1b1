// The op `normalize`.
#pragma once

#include "backends/common/fusion/fused_expr.hpp"
#include "backends/common/fusion/scaled_output.hpp"
#include "plan/ops/core/normalize.gen.hpp"

namespace kernelc::backends {

struct NormalizeOp : ops::Normalize {
  explicit NormalizeOp(const plugin::Op& op);
  void check_shapes(const Launch& launch) const;
  Shape range(const Launch& launch) const;

  kc_element working = KC_ELEMENT_F32;  // or f64
  ScaledOutput scaled_output = ScaledOutput::of(*this);
  FusedExpr prologue;
  FusedExpr epilogue;
};

}  // namespace kernelc::backends
