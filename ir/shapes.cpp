#include "ir/shapes.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <tuple>

namespace kernelc::ir {
namespace {

using plan::Expression;

struct Factors {
  double constant = 1;
  Shape others;

  void multiply(const Expression& size) {
    if (size.kind == Expression::Kind::kMultiply) {
      for (const Expression& operand : size.operands) multiply(operand);
    } else if (is_constant(size)) {
      constant *= size.constant;
    } else {
      others.insert(std::ranges::upper_bound(others, size, ExpressionOrder()), size);
    }
  }

  Expression joined() const {
    Expression all = plan::constant(constant);
    if (constant == 0) return all;
    for (const Expression& factor : others) all = is_one(all) ? factor : all * factor;
    return all;
  }
};

// A constant plus a multiple of each term.
struct Sum {
  double constant = 0;
  std::map<Expression, double, ExpressionOrder> terms;

  void add(const Expression& size, double times) {
    using enum Expression::Kind;
    const Shape& operands = size.operands;
    if (is_constant(size)) {
      constant += times * size.constant;
    } else if (size.kind == kAdd || size.kind == kSubtract) {
      add(operands[0], times);
      add(operands[1], size.kind == kAdd ? times : -times);
    } else if (size.kind == kMultiply && std::ranges::any_of(operands, is_constant)) {
      const int factor = is_constant(operands[0]) ? 0 : 1;
      add(operands[1 - factor], times * operands[factor].constant);
    } else {
      terms[size] += times;
      if (terms[size] == 0) terms.erase(size);
    }
  }
};

using Axes = std::span<const int32_t>;

std::vector<int32_t> long_axes(const Shape& shape) {
  std::vector<int32_t> axes;
  for (int32_t axis = 0; axis < std::ssize(shape); ++axis) {
    if (!is_one(shape[axis])) axes.push_back(axis);
  }
  return axes;
}

Expression count_along(const Shape& shape, Axes axes) {
  Factors factors;
  for (const int32_t axis : axes) factors.multiply(shape[axis]);
  return factors.joined();
}

// Cuts wherever the axes before the cut, or those after it, are seen to hold equally many elements on both sides.
void split(const Shape& from, Axes left, const Shape& to, Axes right, std::vector<AxisGroup>& groups) {
  for (size_t i = 1; i < left.size(); ++i) {
    for (size_t j = 1; j < right.size(); ++j) {
      if (count_along(from, left.first(i)) != count_along(to, right.first(j)) &&
          count_along(from, left.subspan(i)) != count_along(to, right.subspan(j))) {
        continue;
      }
      split(from, left.first(i), to, right.first(j), groups);
      return split(from, left.subspan(i), to, right.subspan(j), groups);
    }
  }
  groups.push_back({{left.begin(), left.end()}, {right.begin(), right.end()}});
}

}  // namespace

bool ExpressionOrder::operator()(const Expression& left, const Expression& right) const {
  const auto head = [](const Expression& each) {
    return std::tie(each.kind, each.constant, each.value, each.axis, each.name);
  };
  if (head(left) != head(right)) return head(left) < head(right);
  const auto [one, other] = std::ranges::mismatch(left.operands, right.operands);
  return one != left.operands.end() && (*this)(*one, *other);
}

Expression product(std::span<const Expression> sizes) {
  Factors factors;
  for (const Expression& size : sizes) factors.multiply(size);
  return factors.joined();
}

Expression quotient(const Expression& size, int64_t divisor) {
  Factors factors;
  factors.multiply(size);
  if (std::fmod(factors.constant, static_cast<double>(divisor)) != 0) return floor_divide(size, whole(divisor));
  factors.constant /= static_cast<double>(divisor);
  return factors.joined();
}

Expression sum(const Expression& left, const Expression& right) {
  Sum both;
  both.add(left, 1);
  both.add(right, 1);
  Expression all = plan::constant(both.constant);
  for (const auto& [term, times] : both.terms) {
    const Expression multiple = product(std::array{plan::constant(times), term});
    all = all == whole(0) ? multiple : all + multiple;
  }
  return all;
}

std::optional<double> constant_difference(const Expression& left, const Expression& right) {
  Sum sum;
  sum.add(left, 1);
  sum.add(right, -1);
  return sum.terms.empty() ? std::optional(sum.constant) : std::nullopt;
}

int leaf_count(const Expression& size) {
  return size.operands.empty() ? 1 : leaf_count(size.operands[0]) + leaf_count(size.operands[1]);
}

std::vector<AxisGroup> reshape_groups(const Shape& from, const Shape& to) {
  std::vector<AxisGroup> groups;
  split(from, long_axes(from), to, long_axes(to), groups);
  return groups;
}

bool merges_axes(const Shape& from, const Shape& to) {
  return std::ranges::any_of(reshape_groups(from, to),
                             [](const AxisGroup& group) { return group.from.size() > 1; });
}

std::optional<std::string> fault_in_constants(const plan::Require& require) {
  using enum plan::Require::Relation;
  const double left = require.left.constant;
  const double right = require.right.constant;
  if (left == right || (require.relation == kAtMost && left < right) ||
      (require.relation == kEqualOrOne && left == 1) ||
      (require.relation == kMultipleOf && std::fmod(left, right) == 0)) {
    return std::nullopt;
  }
  std::string message = require.message;
  for (const auto& [blank, number] : {std::pair<std::string_view, double>{"{left}", left}, {"{right}", right}}) {
    if (const size_t place = message.find(blank); place != std::string::npos)
      message.replace(place, blank.size(), fmt::to_string(number));
  }
  return message == require.message ? fmt::format("{}: {} and {}", message, left, right) : message;
}

std::vector<plan::Require> slice_rules(size_t axis, const Expression& offset, const Expression& size,
                                       const Expression& stride, const Expression& extent) {
  std::vector<plan::Require> rules;
  const auto at_most = [&](const Expression& left, const Expression& right, std::string_view fault) {
    rules.push_back(
        {left, right, fmt::format("along axis {}, {}", axis, fault), {}, plan::Require::Relation::kAtMost});
  };
  at_most(whole(0), offset, "the offset is {right}, which is negative");
  if (size.kind != Expression::Kind::kExtent) at_most(whole(0), size, "the size is {right}, which is negative");
  at_most(whole(1), stride, "the stride is {right}, which is not positive");
  const Expression span = is_one(stride) ? size : max(whole(0), (size - whole(1)) * stride + whole(1));
  at_most(offset == whole(0) ? span : offset + span, extent,
          "the slice ends at {left}, but the tensor's size is {right}");
  return rules;
}

std::string declared_size_rule(size_t axis) {
  return fmt::format("along axis {}, the result has size {{left}}, but is declared with {{right}}", axis);
}

Expression EqualSizes::leader(const Expression& size) {
  const auto found = leaders_.find(size);
  return found == leaders_.end() ? size : found->second = leader(found->second);
}

bool EqualSizes::join(const Expression& left, const Expression& right) {
  const auto [first, second] = std::minmax({leader(left), leader(right)}, ExpressionOrder());
  return first != second && leaders_.emplace(second, first).second;
}

}  // namespace kernelc::ir
