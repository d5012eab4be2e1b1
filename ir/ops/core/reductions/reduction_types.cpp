#include "ir/ops/core/reductions/reduction_types.hpp"

#include <kernelc/elements.hpp>

#include "ir/dialect/complex.hpp"
#include "ir/dialect/signature.hpp"
#include "ir/dialect/verifiers.hpp"

namespace kernelc::ir {

mlir::LogicalResult verify_terms(mlir::Operation* op, mlir::Value x) {
  const mlir::Type given = tensor_type(x).getElementType();
  if (given.isF64() || given.isF32() || given.isF16() || given.isBF16()) return mlir::success();
  if ((given.isInteger() || is_complex(given)) && plan_type_of(x.getType())) return mlir::success();
  return error_at(op) << "x must hold f64, f32, f16, bf16, integers or i1, not " << given;
}

mlir::LogicalResult verify_terms_and_result(mlir::Operation* op, mlir::Value x, bool is_arithmetic) {
  if (failed(verify_terms(op, x))) return mlir::failure();
  const mlir::Type given = tensor_type(x).getElementType();
  const mlir::Type result = tensor_type(op->getResult(0)).getElementType();
  if (is_arithmetic && given.isInteger(1) && result.isInteger(1))
    return error_at(op) << "a sum or a product of i1 must have an integer type, such as i32";
  const bool is_wider_integer =
      given.isInteger() && result.isInteger() && result.getIntOrFloatBitWidth() > given.getIntOrFloatBitWidth();
  if (given.isInteger() && result != given && !is_wider_integer)
    return error_at(op) << "the result's element type must be " << given << " or a wider integer, not " << result;
  return verify_summed_elements(op, is_wider_integer ? result : given, "accuracy");
}

kc_element working_type(kc_element element) {
  if (element_bytes(element) == 8) return element;
  return is_float_element(element) ? KC_ELEMENT_F32 : KC_ELEMENT_I32;
}

int cast_keeping_value(FusedExpr& expr, kc_element type, int value) {
  const kc_element from = expr.type(value);
  if (from == type) return value;
  if (type != KC_ELEMENT_I1) return expr.apply(is_unsigned_element(from) ? "unsigned_cast" : "cast", type, {value});
  return is_float_element(from) ? expr.apply("cmpf_une", type, {value, expr.real(from, 0)})
                                : expr.apply("cmpi_ne", type, {value, expr.integer(from, 0)});
}

}  // namespace kernelc::ir
