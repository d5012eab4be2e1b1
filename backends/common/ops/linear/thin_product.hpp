// The op `thin_product`.
#pragma once

#include "backends/common/fusion/expr_slots.hpp"
#include "backends/common/method.hpp"
#include "numerics/exact/binary64.hpp"
#include "plan/ops/linear/thin_product.gen.hpp"

namespace kernelc::backends {

struct ThinProductOp : ops::ThinProduct {
  static constexpr int kMostVectors = 8;

  // A launch's tensors, with whichever operand has fewer rows as the vectors.
  struct GemmOperands {
    int64_t batch;
    int64_t rows;
    int64_t vectors;
    int64_t terms;
    Strided a;               // [batch, rows, terms]
    Strided b;               // [batch, vectors, terms]
    Strided c;               // [batch, rows, vectors]
    ExprArguments epilogue;  // like c
  };

  explicit ThinProductOp(const plugin::Op& op);
  void check_shapes(const Launch& launch) const;
  GemmOperands bind(const Launch& launch, const ExprSlots& slots) const;

  numerics::Epilogue update{alpha, beta, has_c};  // comes before the fused expression
  FusedExpr epilogue;
};

}  // namespace kernelc::backends
