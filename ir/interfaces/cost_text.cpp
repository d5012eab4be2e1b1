#include "ir/interfaces/cost_text.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <utility>

namespace kernelc::ir {
namespace {

using plan::Expression;
using Kind = Expression::Kind;

int precedence(const Expression& expression) {
  if (expression.kind == Kind::kAdd || expression.kind == Kind::kSubtract) return 0;
  return expression.kind == Kind::kMultiply || expression.kind == Kind::kDivide ? 1 : 2;
}

std::string print_operand(const Expression& operand, int least_precedence) {
  return precedence(operand) < least_precedence ? "(" + print_cost(operand) + ")" : print_cost(operand);
}

// After a fault it reads on as if the text had ended.
class Parser {
 public:
  explicit Parser(std::string_view text) : rest_(text) {}

  std::optional<Expression> whole() {
    Expression expression = sum();
    if (failed_ || !rest_.empty()) return std::nullopt;
    return expression;
  }

 private:
  // Bounds the depth of the tree, and so of every walk over it.
  static constexpr int kMostAtoms = 1000;

  Expression sum() {
    Expression left = product();
    while (true) {
      if (take("+")) {
        left = std::move(left) + product();
      } else if (take("-")) {
        left = std::move(left) - product();
      } else {
        return left;
      }
    }
  }

  Expression product() {
    Expression left = atom();
    while (true) {
      if (take("*")) {
        left = std::move(left) * atom();
      } else if (take("/")) {
        left = std::move(left) / atom();
      } else {
        return left;
      }
    }
  }

  Expression atom() {
    if (++atoms_ > kMostAtoms) fail();
    if (take("(")) return before(")", sum());
    if (take("max(")) {
      Expression left = before(",", sum());
      return max(std::move(left), before(")", sum()));
    }
    if (take("min(")) {
      Expression left = before(",", sum());
      return min(std::move(left), before(")", sum()));
    }
    if (take("dim(")) {
      const auto operand = before(",", number<int32_t>());
      return plan::extent(operand, before(")", number<int32_t>()));
    }
    if (rest_.empty() || rest_[0] < 'a' || rest_[0] > 'z') return plan::constant(number<double>());
    const std::string_view name = rest_.substr(0, rest_.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789_"));
    rest_.remove_prefix(name.size());
    return plan::spec(std::string(name));
  }

  template <class Number>
  Number number() {
    skip_spaces();
    Number value{};
    const auto [end, error] = std::from_chars(rest_.begin(), rest_.end(), value);
    rest_ = {end, rest_.end()};
    if (error != std::errc()) fail();
    return value;
  }

  template <class T>
  T before(std::string_view closer, T value) {
    if (!take(closer)) fail();
    return value;
  }

  bool take(std::string_view token) {
    skip_spaces();
    if (!rest_.starts_with(token)) return false;
    rest_.remove_prefix(token.size());
    return true;
  }

  void skip_spaces() { rest_.remove_prefix(std::min(rest_.find_first_not_of(' '), rest_.size())); }

  void fail() {
    failed_ = true;
    rest_.remove_prefix(rest_.size());
  }

  std::string_view rest_;
  int atoms_ = 0;
  bool failed_ = false;
};

}  // namespace

std::string print_cost(const Expression& expression) {
  const auto infix = [&](char sign) {
    const int level = precedence(expression);
    return fmt::format("{} {} {}", print_operand(expression.left(), level), sign,
                       print_operand(expression.right(), level + 1));
  };
  switch (expression.kind) {
    case Kind::kConstant:
    case Kind::kInteger:
      return fmt::format("{}", expression.constant);
    case Kind::kSpec:
      return expression.name;
    case Kind::kAdd:
      return infix('+');
    case Kind::kSubtract:
      return infix('-');
    case Kind::kMultiply:
      return infix('*');
    case Kind::kDivide:
      return infix('/');
    case Kind::kMax:
    case Kind::kMin:
      return fmt::format("{}({}, {})", expression.kind == Kind::kMax ? "max" : "min", print_cost(expression.left()),
                         print_cost(expression.right()));
    default:
      return fmt::format("dim({}, {})", expression.value, expression.axis);
  }
}

std::optional<Expression> parse_cost(std::string_view text) { return Parser(text).whole(); }

}  // namespace kernelc::ir
