#include "ir/interfaces/shapes.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <tuple>

namespace kernelc::ir {
namespace {

using plan::Expression;

// Past this many parts a sum or a product stays whole, or one that is doubled or squared again and again would take
// exponential time.
constexpr int kMostParts = 128;

using Splits = bool (*)(const Expression&);

bool has_few_parts(const Expression& size, Splits splits, int& left_over) {
  if (!splits(size)) return true;
  --left_over;
  return left_over > 0 && has_few_parts(size.left(), splits, left_over) &&
         has_few_parts(size.right(), splits, left_over);
}

bool can_take_apart(const Expression& size, Splits splits) {
  int left_over = kMostParts;
  return splits(size) && has_few_parts(size, splits, left_over);
}

bool is_product(const Expression& size) { return size.kind == Expression::Kind::kMultiply; }

bool is_linear(const Expression& size) {
  return size.kind == Expression::Kind::kAdd || size.kind == Expression::Kind::kSubtract ||
         (is_product(size) && (is_constant(size.left()) || is_constant(size.right())));
}

// Constants are unsigned here, so that they wrap around.
struct Factors {
  uint64_t constant = 1;
  Shape others;

  void multiply(const Expression& size) {
    if (can_take_apart(size, is_product)) {
      multiply(size.left());
      multiply(size.right());
    } else if (is_constant(size)) {
      constant *= size.integer;
    } else {
      others.insert(std::ranges::upper_bound(others, size, ExpressionOrder()), size);
    }
  }

  Expression joined() const {
    Expression all = whole(static_cast<int64_t>(constant));
    if (constant == 0) return all;
    for (const Expression& factor : others) all = is_one(all) ? factor : all * factor;
    return all;
  }
};

// A constant plus a multiple of each term.
struct Sum {
  uint64_t constant = 0;
  std::map<Expression, uint64_t, ExpressionOrder> terms;

  void add(const Expression& size, uint64_t times) {
    if (is_constant(size)) {
      constant += times * size.integer;
    } else if (!can_take_apart(size, is_linear)) {
      terms[size] += times;
      if (terms[size] == 0) terms.erase(size);
    } else if (!is_product(size)) {
      add(size.left(), times);
      add(size.right(), size.kind == Expression::Kind::kAdd ? times : -times);
    } else if (is_constant(size.left())) {
      add(size.right(), times * size.left().integer);
    } else {
      add(size.left(), times * size.right().integer);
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
    return std::tie(each.kind, each.constant, each.integer, each.value, each.axis, each.name);
  };
  if (left == right) return false;
  const Expression* one = &left;
  const Expression* other = &right;
  while (head(*one) == head(*other) && !one->is_leaf()) {
    const bool differ_first = one->left() != other->left();
    for (const Expression** side : {&one, &other}) *side = differ_first ? &(*side)->left() : &(*side)->right();
  }
  return head(*one) < head(*other);
}

Expression product(std::span<const Expression> sizes) {
  Factors factors;
  for (const Expression& size : sizes) factors.multiply(size);
  return factors.joined();
}

Expression quotient(const Expression& size, int64_t divisor) {
  Factors factors;
  factors.multiply(size);
  const auto constant = static_cast<int64_t>(factors.constant);
  if (divisor < 1 || constant % divisor != 0) return floor_divide(size, whole(divisor));
  factors.constant = constant / divisor;
  return factors.joined();
}

Expression sum(const Expression& left, const Expression& right) {
  Sum both;
  both.add(left, 1);
  both.add(right, 1);
  Expression all = whole(static_cast<int64_t>(both.constant));
  for (const auto& [term, times] : both.terms)
    all = std::move(all) + product(std::array{whole(static_cast<int64_t>(times)), term});
  return all;
}

std::optional<int64_t> constant_difference(const Expression& left, const Expression& right) {
  Sum sum;
  sum.add(left, 1);
  sum.add(right, -uint64_t{1});
  return sum.terms.empty() ? std::optional(static_cast<int64_t>(sum.constant)) : std::nullopt;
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
  const int64_t left = require.left.integer;
  const int64_t right = require.right.integer;
  if (left == right || (require.relation == kAtMost && left < right) ||
      (require.relation == kEqualOrOne && left == 1) ||
      (require.relation == kMultipleOf && right != 0 && (right == -1 || left % right == 0))) {
    return std::nullopt;
  }
  std::string message = require.message;
  for (const auto& [blank, number] : {std::pair<std::string_view, int64_t>{"{left}", left}, {"{right}", right}}) {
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
  // The slice's end is worked out only once it is known not to wrap around.
  if (!is_one(stride)) {
    at_most(size - whole(1), floor_divide(whole(INT64_MAX - 1), max(stride, whole(1))),
            "the slice's end overflows 64 bits within {left} strides");
  }
  const Expression span = is_one(stride) ? size : max(whole(0), (size - whole(1)) * stride + whole(1));
  if (offset != whole(0))
    at_most(offset, whole(INT64_MAX) - span, "the offset is {left}, so the slice's end overflows 64 bits");
  at_most(offset + span, extent, "the slice ends at {left}, but the tensor's size is {right}");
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
