// The op `stencil`.
#pragma once

#include "backends/common/fusion/expr_slots.hpp"
#include "backends/common/method.hpp"
#include "numerics/exact/binary64.hpp"
#include "plan/ops/stencil/stencil.gen.hpp"

namespace kernelc::backends {

struct StencilOp : ops::Stencil {
  // Every grid has three axes. One of rank 2 is [rows, 1, columns], so that its rows are marched through.
  using Offset = std::array<int64_t, 3>;

  struct Tap {
    Offset offset;
    double weight;
  };

  // A launch's tensors, over the three axes.
  struct Grid {
    Offset sizes;
    Strided u;
    ExprArguments epilogue;
  };

  explicit StencilOp(const plugin::Op& op);
  void check_shapes(const Launch& launch) const;
  Grid bind(const Launch& launch, const ExprSlots& slots) const;

  kc_element element = types.u.element;
  std::vector<Tap> taps;
  Offset before{};  // how far the taps reach each way
  Offset after{};
  FusedExpr epilogue;
};

}  // namespace kernelc::backends
