#include "plan/expression.hpp"

#include <algorithm>
#include <set>
#include <tuple>
#include <utility>

#include "plan/arithmetic.hpp"

namespace kernelc::plan {
namespace {

using Kind = Expression::Kind;

constexpr int kMostCountedLeaves = 1'000'000'000;

size_t mixed(size_t hash, size_t word) { return ((hash ^ (hash >> 29)) + word) * 0x9E3779B97F4A7C15; }

size_t hash_of(const Expression& expression) {
  size_t hash = expression.is_leaf() ? std::hash<double>()(expression.constant) : expression.operands->hash;
  for (const int32_t word : {static_cast<int32_t>(expression.kind), expression.value, expression.axis})
    hash = mixed(hash, word);
  return hash;
}

bool have_same_head(const Expression& one, const Expression& other) {
  const auto head = [](const Expression& each) {
    return std::tie(each.kind, each.constant, each.integer, each.value, each.axis, each.name);
  };
  return head(one) == head(other) && (one.is_leaf() || one.operands->hash == other.operands->hash);
}

bool is_number(const Expression& expression) {
  return expression.kind == Kind::kConstant || expression.kind == Kind::kInteger;
}

bool is_integer(const Expression& expression, int64_t number) {
  return expression.kind == Kind::kInteger && expression.integer == number;
}

class Evaluator {
 public:
  explicit Evaluator(const Environment& environment) : environment_(environment) {}

  int64_t integer(const Expression& expression) {
    return integers_.get(expression, [this](const Expression& each) { return compute_integer(each); });
  }

  double real(const Expression& expression) {
    return reals_.get(expression, [this](const Expression& each) { return compute_real(each); });
  }

 private:
  int64_t compute_integer(const Expression& expression) {
    switch (expression.kind) {
      case Kind::kInteger:
        return expression.integer;
      case Kind::kExtent:
        return environment_.extent(expression.value, expression.axis);
      case Kind::kOrigin:
        return environment_.origin(expression.value, expression.axis);
      case Kind::kScalar:
        return environment_.scalar(expression.value);
      case Kind::kIteration:
        return environment_.iteration(expression.axis);
      case Kind::kBound:
        return environment_.is_bound(expression.value) ? 1 : 0;
      case Kind::kConstant:
      case Kind::kSpec:
        return truncated(compute_real(expression));
      default:
        return apply_to_integers(expression.kind, integer(expression.left()), integer(expression.right()));
    }
  }

  double compute_real(const Expression& expression) {
    if (expression.kind == Kind::kConstant) return expression.constant;
    if (expression.kind == Kind::kSpec) return environment_.spec(expression.name);
    if (!works_on_reals(expression.kind)) return static_cast<double>(integer(expression));
    return apply_to_reals(expression.kind, real(expression.left()), real(expression.right()));
  }

  const Environment& environment_;
  Memo<int64_t> integers_;
  Memo<double> reals_;
};

bool visit_leaves(const Expression& expression, const std::function<void(const Expression&)>& visit,
                  Memo<bool>& visited) {
  return visited.get(expression, [&](const Expression& each) {
    if (each.is_leaf()) visit(each);
    return each.is_leaf() ||
           (visit_leaves(each.left(), visit, visited) && visit_leaves(each.right(), visit, visited));
  });
}

}  // namespace

Expression::Operands::Operands(Expression first, Expression second)
    : left(std::move(first)),
      right(std::move(second)),
      hash(mixed(hash_of(left), hash_of(right))),
      leaves(std::min(leaf_count(left) + leaf_count(right), kMostCountedLeaves)) {}

// A long chain is freed link by link, since recursion would overflow the stack.
Expression::Operands::~Operands() {
  if (!is_large(left) && !is_large(right)) return;
  std::vector<std::shared_ptr<const Operands>> held;
  for (Expression* operand : {&left, &right}) held.push_back(std::move(operand->operands));
  while (!held.empty()) {
    const std::shared_ptr<const Operands> last = std::move(held.back());
    held.pop_back();
    if (last.use_count() == 1) held.insert(held.end(), {last->left.operands, last->right.operands});
  }
}

bool Expression::operator==(const Expression& other) const {
  if (!have_same_head(*this, other)) return false;
  if (operands == other.operands) return true;
  using Pair = std::pair<const Operands*, const Operands*>;
  std::vector<Pair> pending{{operands.get(), other.operands.get()}};
  std::set<Pair> seen;
  while (!pending.empty()) {
    const auto [one, twin] = pending.back();
    pending.pop_back();
    if (one == twin || !seen.emplace(one, twin).second) continue;
    for (const auto side : {&Operands::left, &Operands::right}) {
      if (!have_same_head(one->*side, twin->*side)) return false;
      pending.emplace_back((one->*side).operands.get(), (twin->*side).operands.get());
    }
  }
  return true;
}

Expression constant(double number) { return {.constant = number}; }
Expression integer(int64_t number) {
  return {.kind = Kind::kInteger, .constant = static_cast<double>(number), .integer = number};
}
Expression extent(ValueId value, int32_t axis) { return {.kind = Kind::kExtent, .value = value, .axis = axis}; }
Expression origin(ValueId value, int32_t axis) { return {.kind = Kind::kOrigin, .value = value, .axis = axis}; }
Expression spec(std::string name) { return {.kind = Kind::kSpec, .name = std::move(name)}; }

Expression scalar(ValueId argument) { return {.kind = Kind::kScalar, .value = argument}; }
Expression bound(ValueId value) { return {.kind = Kind::kBound, .value = value}; }
Expression iteration(int32_t depth) { return {.kind = Kind::kIteration, .axis = depth}; }

Expression combine(Kind kind, Expression left, Expression right) {
  if (left.kind == Kind::kInteger && right.kind == Kind::kInteger)
    return integer(apply_to_integers(kind, left.integer, right.integer));
  if (is_number(left) && is_number(right) && works_on_reals(kind))
    return constant(apply_to_reals(kind, left.constant, right.constant));
  if (kind == Kind::kAdd && is_integer(left, 0)) return right;
  if ((kind == Kind::kAdd || kind == Kind::kSubtract) && is_integer(right, 0)) return left;
  return {.kind = kind, .operands = std::make_shared<Expression::Operands>(std::move(left), std::move(right))};
}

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
  return combine(Kind::kCeilDivide, std::move(left), std::move(right));
}
Expression min(Expression left, Expression right) { return combine(Kind::kMin, std::move(left), std::move(right)); }
Expression max(Expression left, Expression right) { return combine(Kind::kMax, std::move(left), std::move(right)); }

Expression as_real(Expression size) {
  if (size.kind == Kind::kInteger) return constant(size.constant);
  // An extension from all 64 bits changes nothing, but it works on integers.
  return works_on_reals(size.kind) ? combine(Kind::kSignExtend, std::move(size), integer(64)) : std::move(size);
}

void for_each_leaf(const Expression& expression, const std::function<void(const Expression&)>& visit) {
  Memo<bool> visited;
  visit_leaves(expression, visit, visited);
}

Expression Substitution::operator()(const Expression& expression) {
  return memo_.get(expression, [this](const Expression& each) {
    if (each.is_leaf()) return for_leaf_(each);
    Expression left = (*this)(each.left());
    Expression right = (*this)(each.right());
    if (left == each.left() && right == each.right()) return each;
    return combine(each.kind, std::move(left), std::move(right));
  });
}

double evaluate(const Expression& expression, const Environment& environment) {
  return Evaluator(environment).real(expression);
}

int64_t evaluate_integer(const Expression& expression, const Environment& environment) {
  // A fast path: most expressions are constants, and a loop may evaluate one in each iteration.
  if (expression.kind == Kind::kInteger) return expression.integer;
  return Evaluator(environment).integer(expression);
}

}  // namespace kernelc::plan
