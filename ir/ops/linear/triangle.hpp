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

// For the op's epilogue: `value` inside the triangle, and else c, which is the first tensor that it loads, or 0.
int select_triangle(FusedExpr& expr, GemmOp op, int value, bool is_transposed = false);

// Whether such an epilogue loads c.
inline bool keeps_part_of_c(GemmOp op) { return op.getC() && op.getTriangle() != Triangle::kFull; }

}  // namespace kernelc::ir
