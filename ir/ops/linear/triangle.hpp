// Products that compute one triangle of their result.
//
// The launches of an f64 product leave the rest of the result alone, so it starts as a copy of c. A product with an
// epilogue computes everything, and selects.
#pragma once

#include "ir/ops/linear/gemm.td.hpp"
#include "plan/plan.hpp"

namespace kernelc::ir {

class FusedExpr;

// For a kc.gemm or a kcl.tile_product, whose result has its memory: copies c into that, or else zeros. The runtime
// drops the copy if it is in place.
void start_outside_triangle(Lowerer& lowerer, mlir::Operation* op, Triangle triangle);

// Confines a launch to the triangle, whose edge is where column - row = diagonal. It is the last parameter.
void add_triangle(Triangle triangle, plan::Expression diagonal, plan::Attributes& attributes, plan::Launch& launch);

// What an epilogue needs to keep to a triangle.
struct TriangleMask {
  Triangle triangle;
  int64_t rank;          // of the epilogue's range
  std::optional<int> c;  // the slot that it is loaded from
  bool is_transposed = false;

  // For the op's own epilogue, whose first load is of c.
  static TriangleMask of(GemmOp op, bool is_transposed = false) {
    return {op.getTriangle(), op.getType().getRank(), op.getC() ? std::optional(0) : std::nullopt, is_transposed};
  }

  // `value` inside the triangle, and else c or 0.
  int select(FusedExpr& expr, int value) const;
};

// Whether such an epilogue loads c.
inline bool keeps_part_of_c(GemmOp op) { return op.getC() && op.getTriangle() != Triangle::kFull; }

}  // namespace kernelc::ir
