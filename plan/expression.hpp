// Sizes and costs, as expressions of what is known only at run time. Expressions share their operands, so one that
// is used twice in the next takes no more room.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <unordered_map>
#include <vector>

namespace kernelc::plan {

// A value's place in Function::values.
using ValueId = int32_t;

struct Expression {
  enum class Kind {
    kConstant,  // a real, for costs
    kInteger,
    kExtent,     // of `value` along `axis`
    kOrigin,     // where the tile `value` starts along `axis` of the value that it was cut from
    kSpec,       // the device table's spec `name`
    kScalar,     // the integer that the host gave for the scalar argument `value`
    kBound,      // 1 if `value` is an argument that the host has bound, or a view of one, and else 0
    kIteration,  // the number, from 0, of the iteration of a Loop with a count. `axis` Loops lie around that one
    // These work on reals in a cost, and on integers in a size.
    kAdd,
    kSubtract,
    kMultiply,
    kDivide,  // of integers, it rounds toward zero
    kFloorDivide,
    kMax,
    kMin,
    // These always work on integers, and so does all that lies within them.
    kCeilDivide,
    kRemainder,
    kDivideUnsigned,
    kCeilDivideUnsigned,
    kRemainderUnsigned,
    kMaxUnsigned,
    kMinUnsigned,
    kAnd,
    kOr,
    kXor,
    kShiftLeft,
    kShiftRight,
    kShiftRightUnsigned,
    kEqual,  // 1 or 0, as the next two are
    kLess,
    kLessUnsigned,
    kCountOnes,   // among the left operand's low bits. The right one says how many those are
    kSignExtend,  // from that many low bits
  };
  struct Operands;

  bool is_leaf() const { return operands == nullptr; }
  const Expression& left() const;
  const Expression& right() const;
  bool operator==(const Expression& other) const;

  Kind kind = Kind::kConstant;
  double constant = 0;  // of an integer too, rounded
  int64_t integer = 0;
  ValueId value = 0;
  int32_t axis = 0;
  std::string name;
  std::shared_ptr<const Operands> operands;
};

struct Expression::Operands {
  Operands(Expression first, Expression second);
  Operands(const Operands&) = delete;
  Operands& operator=(const Operands&) = delete;
  ~Operands();

  Expression left;
  Expression right;
  size_t hash;
  int leaves;
};

inline const Expression& Expression::left() const { return operands->left; }
inline const Expression& Expression::right() const { return operands->right; }

Expression constant(double number);
Expression integer(int64_t number);
Expression extent(ValueId value, int32_t axis);
Expression origin(ValueId value, int32_t axis);
Expression spec(std::string name);
Expression scalar(ValueId argument);
Expression bound(ValueId value);
Expression iteration(int32_t depth);
// Constants are folded.
Expression combine(Expression::Kind kind, Expression left, Expression right);
Expression operator+(Expression left, Expression right);
Expression operator-(Expression left, Expression right);
Expression operator*(Expression left, Expression right);
Expression operator/(Expression left, Expression right);
Expression floor_divide(Expression left, Expression right);
Expression divide_up(Expression left, Expression right);
Expression max(Expression left, Expression right);
Expression min(Expression left, Expression right);
// A size as a part of a cost. It is still worked out in integers.
Expression as_real(Expression size);

// As if it were written out as a tree. The count stops at about a billion.
inline int leaf_count(const Expression& expression) {
  return expression.is_leaf() ? 1 : expression.operands->leaves;
}

// A small expression is walked as a tree. A large one may be exponentially larger as a tree, and deeper than the
// stack allows.
inline bool is_large(const Expression& expression) { return leaf_count(expression) > 16; }

// Makes a recursive function of expressions linear in time, and shallow, by keeping its values for large ones.
template <class T>
class Memo {
 public:
  // `compute` comes back here for the operands.
  template <class Compute>
  T get(const Expression& expression, const Compute& compute) {
    if (!is_large(expression)) return compute(expression);
    for (std::vector pending{&expression}; !pending.empty();) {
      const Expression& next = *pending.back();
      if (!is_missing(next)) {
        pending.pop_back();
      } else if (is_missing(next.left())) {
        pending.push_back(&next.left());
      } else if (is_missing(next.right())) {
        pending.push_back(&next.right());
      } else {
        known_.emplace(next.operands, compute(next));
      }
    }
    return known_.at(expression.operands);
  }

 private:
  bool is_missing(const Expression& each) const { return is_large(each) && !known_.contains(each.operands); }

  std::unordered_map<std::shared_ptr<const Expression::Operands>, T> known_;
};

// A leaf may be visited several times.
void for_each_leaf(const Expression& expression, const std::function<void(const Expression&)>& visit);

// Replaces leaves. What the expressions that it is given have shared, its results share too.
class Substitution {
 public:
  explicit Substitution(std::function<Expression(Expression)> for_leaf) : for_leaf_(std::move(for_leaf)) {}

  Expression operator()(const Expression& expression);

 private:
  std::function<Expression(Expression)> for_leaf_;
  Memo<Expression> memo_;
};

// Supplies an expression's leaves.
class Environment {
 public:
  virtual ~Environment() = default;
  virtual int64_t extent(ValueId value, int32_t axis) const = 0;
  virtual int64_t origin(ValueId value, int32_t axis) const = 0;
  virtual double spec(const std::string& name) const = 0;
  virtual int64_t scalar(ValueId argument) const = 0;
  virtual int64_t iteration(int32_t depth) const = 0;
  virtual bool is_bound(ValueId value) const = 0;
};

// As a cost.
double evaluate(const Expression& expression, const Environment& environment);
// As a size, an offset, a count or a condition: see plan/arithmetic.hpp.
int64_t evaluate_integer(const Expression& expression, const Environment& environment);

}  // namespace kernelc::plan
