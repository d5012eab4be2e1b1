// The op `elementwise`.
#pragma once

#include "backends/common/fusion/fused_expr.hpp"
#include "plan/ops/core/elementwise.gen.hpp"

namespace kernelc::backends {

struct ElementwiseOp : ops::Elementwise {
  explicit ElementwiseOp(const plugin::Op& op) : Elementwise(op), expr(op, "formula", {.rank = result_rank(op)}) {}

  void check_shapes(const Launch& launch) const { require_shapes(expr.fits(launch, range(launch)), kName); }
  Shape range(const Launch& launch) const { return expr.range(launch).value_or(Shape()); }

  FusedExpr expr;
};

}  // namespace kernelc::backends
