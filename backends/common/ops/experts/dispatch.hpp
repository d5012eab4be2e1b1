// The ops that take tokens to their experts and back.
#pragma once

#include "backends/common/fusion/fused_expr.hpp"
#include "backends/common/fusion/scaled_output.hpp"
#include "numerics/experts/routing.hpp"
#include "plan/ops/experts/dispatch.gen.hpp"

namespace kernelc::backends {

struct RouteOp : ops::Route {
  explicit RouteOp(const plugin::Op& op);
  void check_shapes(const Launch& launch) const;

  numerics::Router router{};
  int most_experts = numerics::kMostExperts;
};

struct SortPicksOp : ops::SortPicks {
  explicit SortPicksOp(const plugin::Op& op);
  void check_shapes(const Launch& launch) const;

  int experts;
};

struct ScatterTokensOp : ops::ScatterTokens {
  explicit ScatterTokensOp(const plugin::Op& op);
  void check_shapes(const Launch& launch) const;

  ScaledOutput scaled_output = ScaledOutput::of(*this);
};

struct CombineOp : ops::Combine {
  explicit CombineOp(const plugin::Op& op);
  void check_shapes(const Launch& launch) const;

  FusedExpr epilogue;
};

}  // namespace kernelc::backends
