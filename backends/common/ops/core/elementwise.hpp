// The op `elementwise`.
#pragma once

#include "backends/common/fusion/fused_expr.hpp"
#include "plan/ops/core/elementwise.gen.hpp"

namespace kernelc::backends {

struct ElementwiseOp : ops::Elementwise {
  explicit ElementwiseOp(const plugin::Op& op)
      : Elementwise(op), expr(op, "formula", {.rank = range_rank(op), .allows_store_at = true}) {}

  void check_shapes(const Launch& launch) const { require_shapes(expr.fits(launch, range(launch)), kName); }
  Shape range(const Launch& launch) const { return expr.range(launch).value_or(Shape()); }

  FusedExpr expr;

 private:
  // The tensor of a `store_at` may have any rank, so the first input then tells.
  static int range_rank(const plugin::Op& op) {
    const bool stores_at = op.text("formula").find("store_at") != std::string_view::npos;
    return stores_at && !op.inputs().empty() ? op.inputs().front()->rank : result_rank(op);
  }
};

}  // namespace kernelc::backends
