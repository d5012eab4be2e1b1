// Reasoning about shapes whose sizes are known only at run time. Sizes wrap around in 64 bits, and sums and
// products may be rearranged all the same.
#pragma once

#include <map>
#include <span>
#include <vector>

#include "plan/plan.hpp"

namespace kernelc::ir {

using Shape = std::vector<plan::Expression>;

// More than any memory holds, and so few that sums of sizes can't overflow.
inline constexpr int64_t kMostElements = int64_t{1} << 58;

inline plan::Expression whole(int64_t number) { return plan::integer(number); }
inline bool is_constant(const plan::Expression& size) { return size.kind == plan::Expression::Kind::kInteger; }
inline bool is_one(const plan::Expression& size) { return size == whole(1); }

// An arbitrary order, for maps.
struct ExpressionOrder {
  bool operator()(const plan::Expression& left, const plan::Expression& right) const;
};

// Its factors are sorted, so products of the same factors are equal expressions.
plan::Expression product(std::span<const plan::Expression> sizes);

// Rounded down. It has no division in it if the divisor divides the size's constant factor.
plan::Expression quotient(const plan::Expression& size, int64_t divisor);

// With like terms gathered, so that it stays short.
plan::Expression sum(const plan::Expression& left, const plan::Expression& right);

// The first less the second, if that is seen to be the same in every call.
std::optional<int64_t> constant_difference(const plan::Expression& left, const plan::Expression& right);

// Axes that hold the same elements before and after a reshape. Axes of size 1 are in none.
struct AxisGroup {
  std::vector<int32_t> from;
  std::vector<int32_t> to;
};

// As many groups as can be told apart, in order. The shapes must hold equally many elements.
std::vector<AxisGroup> reshape_groups(const Shape& from, const Shape& to);

// Whether a reshape between these shapes makes one axis of several.
bool merges_axes(const Shape& from, const Shape& to);

// The message of a Require between two constants, with them in it, or nothing if it holds.
std::optional<std::string> fault_in_constants(const plan::Require& require);

// For a Require that a size, on the left, is what the result's type declares.
std::string declared_size_rule(size_t axis);

// What keeps a slice within its tensor along one axis.
std::vector<plan::Require> slice_rules(size_t axis, const plan::Expression& offset, const plan::Expression& size,
                                       const plan::Expression& stride, const plan::Expression& extent);

// Sizes that have been required to be equal.
class EqualSizes {
 public:
  // Returns false if that was known.
  bool join(const plan::Expression& left, const plan::Expression& right);
  // The same expression for all sizes that have been joined.
  plan::Expression leader(const plan::Expression& size);

 private:
  std::map<plan::Expression, plan::Expression, ExpressionOrder> leaders_;
};

}  // namespace kernelc::ir
