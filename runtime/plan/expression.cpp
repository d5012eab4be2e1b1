#include "runtime/plan/expression.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

namespace kernelc::plan {
namespace {

using Kind = Expression::Kind;

double apply(Kind kind, double left, double right) {
  switch (kind) {
    case Kind::kAdd:
      return left + right;
    case Kind::kSubtract:
      return left - right;
    case Kind::kFloorDivide:
      return std::floor(left / right);
    case Kind::kMin:
      return std::min(left, right);
    case Kind::kMultiply:
      return left * right;
    case Kind::kDivide:
      return left / right;
    default:
      return std::max(left, right);
  }
}

Expression combine(Kind kind, Expression left, Expression right) {
  if (left.kind == Kind::kConstant && right.kind == Kind::kConstant) {
    return constant(apply(kind, left.constant, right.constant));
  }
  Expression combined{.kind = kind};
  combined.operands.push_back(std::move(left));
  combined.operands.push_back(std::move(right));
  return combined;
}

}  // namespace

Expression constant(double number) { return {.constant = number}; }
Expression extent(ValueId value, int32_t axis) { return {.kind = Kind::kExtent, .value = value, .axis = axis}; }
Expression origin(ValueId value, int32_t axis) { return {.kind = Kind::kOrigin, .value = value, .axis = axis}; }
Expression figure(std::string name) { return {.kind = Kind::kFigure, .name = std::move(name)}; }

Expression scalar(ValueId argument) { return {.kind = Kind::kScalar, .value = argument}; }
Expression bound(ValueId value) { return {.kind = Kind::kBound, .value = value}; }
Expression iteration(int32_t depth) { return {.kind = Kind::kIteration, .axis = depth}; }

Expression operator-(Expression left, Expression right) {
  return combine(Kind::kSubtract, std::move(left), std::move(right));
}
Expression operator+(Expression left, Expression right) {
  return combine(Kind::kAdd, std::move(left), std::move(right));
}
Expression operator*(Expression left, Expression right) {
  return combine(Kind::kMultiply, std::move(left), std::move(right));
}
Expression operator/(Expression left, Expression right) {
  return combine(Kind::kDivide, std::move(left), std::move(right));
}
Expression floor_divide(Expression left, Expression right) {
  return combine(Kind::kFloorDivide, std::move(left), std::move(right));
}
Expression divide_up(Expression left, Expression right) {
  Expression raised = std::move(left) + (right - constant(1));
  return floor_divide(std::move(raised), std::move(right));
}
Expression min(Expression left, Expression right) { return combine(Kind::kMin, std::move(left), std::move(right)); }
Expression max(Expression left, Expression right) { return combine(Kind::kMax, std::move(left), std::move(right)); }

double evaluate(const Expression& expression, const Environment& environment) {
  switch (expression.kind) {
    case Kind::kConstant:
      return expression.constant;
    case Kind::kExtent:
      return static_cast<double>(environment.extent(expression.value, expression.axis));
    case Kind::kOrigin:
      return static_cast<double>(environment.origin(expression.value, expression.axis));
    case Kind::kFigure:
      return environment.figure(expression.name);
    case Kind::kScalar:
      return static_cast<double>(environment.scalar(expression.value));
    case Kind::kIteration:
      return static_cast<double>(environment.iteration(expression.axis));
    case Kind::kBound:
      return environment.is_bound(expression.value) ? 1 : 0;
    default:
      return apply(expression.kind, evaluate(expression.operands[0], environment),
                   evaluate(expression.operands[1], environment));
  }
}

}  // namespace kernelc::plan
