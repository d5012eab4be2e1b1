// The ops that take tokens to their experts and back. Each reads itself from a plugin::Op.
#pragma once

#include "backends/common/ops/core/row_ops.hpp"
#include "numerics/experts/routing.hpp"

namespace kernelc::backends {

struct RouteOp {
  explicit RouteOp(const plugin::Op& op);
  void check_shapes(const kc_launch& launch) const;

  numerics::Router router{};
  int most_experts;
  kc_element logits;
  kc_element bias = KC_ELEMENT_F32;
};

struct SortPicksOp {
  explicit SortPicksOp(const plugin::Op& op);
  void check_shapes(const kc_launch& launch) const;

  int experts;
  bool skips;  // whether a pick may be -1
};

struct ScatterOp {
  explicit ScatterOp(const plugin::Op& op);
  void check_shapes(const kc_launch& launch) const;

  kc_element element;
  Quantized quantized;
};

struct CombineOp {
  explicit CombineOp(const plugin::Op& op);
  void check_shapes(const kc_launch& launch) const;

  kc_element rows;
  kc_element weights;
  FusedExpr epilogue;
};

}  // namespace kernelc::backends
