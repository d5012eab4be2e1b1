#include "ir/fusion/element_ops.hpp"

#include <mlir/Dialect/Arith/IR/Arith.h>
#include <mlir/IR/TypeUtilities.h>

#include <cmath>

#include "ir/dialect/signature.hpp"
#include "ir/ops/core/views/broadcast.td.hpp"

namespace kernelc::ir {
namespace {

using llvm::StringRef;
using mlir::Operation;
using Operands = std::span<const int>;

// The ops whose opcode in a fused expression is the op's own name.
constexpr StringRef kOpcodes =
    " addf subf mulf divf remf maximumf minimumf maxnumf minnumf copysign powf atan2 fma negf absf sqrt rsqrt cbrt"
    " exp exp2 expm1 log log2 log10 log1p sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh erf erfc"
    " floor ceil trunc round roundeven addi subi muli divsi divui remsi remui floordivsi ceildivsi ceildivui"
    " maxsi maxui minsi minui andi ori xori shli shrsi shrui absi ctlz cttz ctpop select bitcast ";
constexpr StringRef kSignedCasts = " extf truncf sitofp fptosi extsi trunci index_cast ";
constexpr StringRef kUnsignedCasts = " uitofp fptoui extui index_castui ";
constexpr StringRef kClassTests = " isnan isinf isfinite isnormal ";
constexpr StringRef kComposed = " cmpf cmpi clampf sincos fpowi addui_extended ";
constexpr StringRef kTakePredicates = " andi ori xori select sitofp uitofp extsi extui index_cast index_castui ";

StringRef short_name(Operation* op) { return op->getName().stripDialect(); }
bool is_among(Operation* op, StringRef names) { return names.contains((" " + short_name(op) + " ").str()); }

int add_cast(FusedExpr& expr, kc_element type, int value, bool is_signed) {
  const kc_element from = expr.type(value);
  if (from == type) return value;
  if (type == KC_ELEMENT_I1) {
    const int lowest = expr.apply("andi", from, {value, expr.integer(from, 1)});
    return expr.apply("cmpi_ne", type, {lowest, expr.integer(from, 0)});
  }
  if (from == KC_ELEMENT_I1 && is_signed) {
    // As a signed number, true is -1.
    const int zero = expr.integer(KC_ELEMENT_I32, 0);
    return expr.cast(type, expr.apply("subi", KC_ELEMENT_I32, {zero, expr.cast(KC_ELEMENT_I32, value)}));
  }
  return expr.apply(is_signed ? "cast" : "unsigned_cast", type, {value});
}

int add_class_test(FusedExpr& expr, Operation* op, int value) {
  const StringRef name = short_name(op);
  if (name == "isnan") return expr.apply("cmpf_uno", KC_ELEMENT_I1, {value, value});
  // Not every narrow type has an infinity to compare with.
  const kc_element wide = expr.type(value) == KC_ELEMENT_F64 ? KC_ELEMENT_F64 : KC_ELEMENT_F32;
  const int size = expr.apply("absf", wide, {expr.cast(wide, value)});
  const int test =
      expr.apply(name == "isinf" ? "cmpf_oeq" : "cmpf_olt", KC_ELEMENT_I1, {size, expr.real(wide, INFINITY)});
  if (name != "isnormal") return test;
  auto type = mlir::cast<mlir::FloatType>(mlir::getElementTypeOrSelf(op->getOperand(0)));
  const int least = expr.real(wide, std::ldexp(1.0, llvm::APFloat::semanticsMinExponent(type.getFloatSemantics())));
  return expr.apply("andi", KC_ELEMENT_I1, {test, expr.apply("cmpf_oge", KC_ELEMENT_I1, {size, least})});
}

std::vector<int> add_composed(FusedExpr& expr, Operation* op, kc_element type, Operands x) {
  const StringRef name = short_name(op);
  if (name == "sincos") return {expr.apply("sin", type, {x[0]}), expr.apply("cos", type, {x[0]})};
  if (name == "clampf") return {expr.apply("maximumf", type, {expr.apply("minimumf", type, {x[0], x[2]}), x[1]})};
  if (name == "fpowi") {
    // Only f64 holds every i32, and so knows whether the power is odd.
    const std::vector wide{expr.cast(KC_ELEMENT_F64, x[0]), expr.cast(KC_ELEMENT_F64, x[1])};
    return {expr.cast(type, expr.apply("powf", KC_ELEMENT_F64, wide))};
  }
  if (name == "addui_extended") {
    const int sum = expr.apply("addi", type, {x[0], x[1]});
    return {sum, expr.apply("cmpi_ult", KC_ELEMENT_I1, {sum, x[0]})};
  }
  return {expr.apply(name.str() + "_" + predicate_of(op), type, {x[0], x[1]})};
}

}  // namespace

bool is_element_op(Operation* op) {
  if (op == nullptr || mlir::isa<mlir::arith::ConstantOp>(op)) return false;
  if (op->getName().getStringRef() == "tensor.bitcast") return true;
  return op->getName().getDialectNamespace() == "arith" || op->getName().getDialectNamespace() == "math";
}

bool is_host_arithmetic(Operation* op) {
  return is_element_op(op) &&
         is_among(op,
                  " addi subi muli divsi divui remsi remui floordivsi ceildivsi ceildivui maxsi maxui minsi minui"
                  " andi ori xori shli shrsi shrui absi ctlz cttz ctpop cmpi select"
                  " extsi extui trunci index_cast index_castui ");
}

std::string predicate_of(Operation* op) {
  if (auto test = mlir::dyn_cast<mlir::arith::CmpFOp>(op)) return stringifyEnum(test.getPredicate()).str();
  if (auto test = mlir::dyn_cast<mlir::arith::CmpIOp>(op)) return stringifyEnum(test.getPredicate()).str();
  return "";
}

std::optional<std::string> element_op_fault(Operation* op) {
  const std::array lists{kOpcodes, kSignedCasts, kUnsignedCasts, kClassTests, kComposed};
  if (llvm::none_of(lists, [&](StringRef names) { return is_among(op, names); })) return "this op is not supported";
  const auto mode = op->getAttrOfType<mlir::arith::RoundingModeAttr>("roundingmode");
  if (mode && mode.getValue() != mlir::arith::RoundingMode::to_nearest_even)
    return "it can round only to_nearest_even, not " + stringifyEnum(mode.getValue()).str();
  const auto is_predicate = [](mlir::Value value) { return mlir::getElementTypeOrSelf(value).isInteger(1); };
  const bool takes_predicates =
      is_among(op, kTakePredicates) || predicate_of(op) == "eq" || predicate_of(op) == "ne";
  if ((!takes_predicates && llvm::any_of(op->getOperands(), is_predicate)) ||
      (short_name(op).starts_with("fpto") && is_predicate(op->getResult(0)))) {
    return "it does not take i1; use i32 or i64";
  }
  if (short_name(op) == "fpowi" && !mlir::getElementTypeOrSelf(op->getOperand(1)).isInteger(32))
    return "the power must be i32";
  return std::nullopt;
}

std::vector<int> add_element_op(FusedExpr& expr, Operation* op, Operands operands) {
  const kc_element type = element_of(op->getResult(0));
  if (is_among(op, kOpcodes)) return {expr.apply(short_name(op).str(), type, {operands.begin(), operands.end()})};
  if (is_among(op, kClassTests)) return {add_class_test(expr, op, operands[0])};
  if (is_among(op, kComposed)) return add_composed(expr, op, type, operands);
  return {add_cast(expr, type, operands[0], is_among(op, kSignedCasts))};
}

std::optional<int> add_constant(FusedExpr& expr, mlir::Value value) {
  while (mlir::isa_and_present<BroadcastOp, BroadcastToOp>(value.getDefiningOp()))
    value = value.getDefiningOp()->getOperand(0);
  auto constant = value.getDefiningOp<mlir::arith::ConstantOp>();
  if (!constant) return std::nullopt;
  mlir::Attribute number = constant.getValue();
  if (const auto splat = mlir::dyn_cast<mlir::SplatElementsAttr>(number))
    number = splat.getSplatValue<mlir::Attribute>();
  const kc_element type = element_of(value);
  if (const auto integer = mlir::dyn_cast<mlir::IntegerAttr>(number))
    return expr.integer(type, type == KC_ELEMENT_I1 ? int64_t{flag_of(integer)} : count_of(integer));
  // A NaN is not written as a constant, since the text form would lose its payload.
  const auto real = mlir::dyn_cast<mlir::FloatAttr>(number);
  if (!real || real.getValue().isNaN()) return std::nullopt;
  return expr.real(type, real.getValueAsDouble());
}

}  // namespace kernelc::ir
