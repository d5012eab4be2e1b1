#include "ir/ops/linear/triangle.hpp"

#include <kernelc/elements.hpp>
#include "ir/dialect/signature.hpp"
#include "ir/fusion/fused_expr.hpp"
#include "ir/lowering/lowering.hpp"
#include "ir/ops/linear/gemm.hpp"

namespace kernelc::ir {

void start_outside_triangle(Lowerer& lowerer, mlir::Operation* op, Triangle triangle) {
  if (triangle == Triangle::kFull) return;
  const Product product(op);
  FunctionBuilder& builder = lowerer.builder;
  const plan::ValueId result = lowerer.id(product.result.value);
  if (product.c.value && lowerer.id(product.c.value) == result) return;
  const auto zeros = [&] {
    const kc_element element = builder.type(result).element;
    const plan::ValueId zero =
        builder.add_constant(element, {}, std::vector<int64_t>(is_complex_element(element) ? 2 : 1));
    return builder.broadcast(zero, Shape(builder.shape(result)));
  };
  builder.copy(product.c.value ? lowerer.id(product.c.value) : zeros(), result, short_place_of(op));
}

void add_triangle(Triangle triangle, plan::Expression diagonal, plan::Attributes& attributes,
                  plan::Launch& launch) {
  if (triangle == Triangle::kFull) return;
  attributes["triangle"] = to_string(triangle);
  launch.parameters.push_back(std::move(diagonal));
}

int TriangleMask::select(FusedExpr& expr, int value) const {
  if (triangle == Triangle::kFull) return value;
  const kc_element type = expr.type(value);
  const int row = expr.index(rank - 2);
  const int column = expr.index(rank - 1);
  const bool is_lower = (triangle == Triangle::kLower) != is_transposed;
  const int inside = expr.apply(is_lower ? "cmpi_sle" : "cmpi_sge", KC_ELEMENT_I1, {column, row});
  return expr.apply("select", type, {inside, value, c ? expr.load(type, *c) : expr.real(type, 0)});
}

}  // namespace kernelc::ir
