#include "ir/cost/amounts.hpp"

#include <algorithm>
#include <span>

namespace kernelc::ir {
namespace {

using plan::constant;
using plan::Expression;
using Term = std::pair<Expression, double>;

// The tree is balanced, since a plan's reader limits nesting.
Expression total_of(std::span<const Term> terms) {
  if (terms.empty()) return constant(0);
  const size_t half = terms.size() / 2;
  if (half > 0) return total_of(terms.first(half)) + total_of(terms.subspan(half));
  return terms[0].second == 1 ? terms[0].first : constant(terms[0].second) * terms[0].first;
}

}  // namespace

Expression times(Expression left, Expression right) {
  if (is_known(left) && is_known(right)) return constant(left.constant * right.constant);
  if (left == constant(1) || right == constant(0)) return right;
  if (right == constant(1) || left == constant(0)) return left;
  return std::move(left) * std::move(right);
}

Expression times(double factor, Expression amount) { return times(constant(factor), std::move(amount)); }

Expression plus(Expression left, Expression right) {
  if (is_known(left) && is_known(right)) return constant(left.constant + right.constant);
  if (left == constant(0)) return right;
  return right == constant(0) ? std::move(left) : std::move(left) + std::move(right);
}

Expression over(Expression amount, Expression rate) {
  return amount == constant(0) ? std::move(amount) : std::move(amount) / std::move(rate);
}

Expression per_element(double factor, const Shape& shape) {
  const auto is_fixed = [](const Expression& size) { return is_known(as_real(size)); };
  for (const Expression& size : shape) factor *= is_fixed(size) ? size.constant : 1;
  Expression product = constant(factor);
  for (const Expression& size : shape) {
    if (!is_fixed(size)) product = std::move(product) * as_real(size);
  }
  return product;
}

void TermSum::add(Expression term) {
  const auto twin = std::ranges::find(terms_, term, &Term::first);
  if (twin == terms_.end()) {
    terms_.emplace_back(std::move(term), 1);
  } else {
    ++twin->second;
  }
}

Expression TermSum::total() const { return total_of(terms_); }

}  // namespace kernelc::ir
