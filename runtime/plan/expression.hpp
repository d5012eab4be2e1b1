// Sizes and costs, as formulas over what is known only at run time.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace kernelc::plan {

// A value's place in Function::values.
using ValueId = int32_t;

struct Expression {
  enum class Kind {
    kConstant,
    kExtent,     // of `value` along `axis`
    kOrigin,     // where the tile `value` starts along `axis` of the value that it was cut from
    kFigure,     // the device table's figure `name`
    kScalar,     // the integer that the host gave for the scalar argument `value`
    kBound,      // 1 if `value` is an argument that the host has bound, or a view of one, and else 0
    kIteration,  // the number, from 0, of the iteration of a Loop with a count. `axis` Loops lie around that one
    kAdd,
    kSubtract,
    kMultiply,
    kDivide,
    kFloorDivide,
    kMax,
    kMin,
  };

  Kind kind = Kind::kConstant;
  double constant = 0;
  ValueId value = 0;
  int32_t axis = 0;
  std::string name;
  std::vector<Expression> operands;  // two, for arithmetic

  bool operator==(const Expression&) const = default;
};

Expression constant(double number);
Expression extent(ValueId value, int32_t axis);
Expression origin(ValueId value, int32_t axis);
Expression figure(std::string name);
Expression scalar(ValueId argument);
Expression bound(ValueId value);
Expression iteration(int32_t depth);
Expression operator+(Expression left, Expression right);
Expression operator-(Expression left, Expression right);
Expression operator*(Expression left, Expression right);
Expression operator/(Expression left, Expression right);
Expression floor_divide(Expression left, Expression right);
Expression divide_up(Expression left, Expression right);
Expression max(Expression left, Expression right);
Expression min(Expression left, Expression right);

// Supplies an expression's leaves.
class Environment {
 public:
  virtual ~Environment() = default;
  virtual int64_t extent(ValueId value, int32_t axis) const = 0;
  virtual int64_t origin(ValueId value, int32_t axis) const = 0;
  virtual double figure(const std::string& name) const = 0;
  virtual int64_t scalar(ValueId argument) const = 0;
  virtual int64_t iteration(int32_t depth) const = 0;
  virtual bool is_bound(ValueId value) const = 0;
};

double evaluate(const Expression& expression, const Environment& environment);

}  // namespace kernelc::plan
