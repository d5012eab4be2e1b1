#include "plan/arithmetic.hpp"

#include <algorithm>
#include <bit>
#include <cmath>

namespace kernelc::plan {
namespace {

struct Division {
  Division(int64_t dividend, int64_t divisor) : remainder(dividend) {
    if (divisor == 0) return;
    // The least integer over -1 would trap.
    quotient = divisor == -1 ? static_cast<int64_t>(-static_cast<uint64_t>(dividend)) : dividend / divisor;
    remainder = divisor == -1 ? 0 : dividend % divisor;
    if (remainder != 0) fraction_sign = (dividend < 0) == (divisor < 0) ? 1 : -1;
  }

  int64_t quotient = 0;
  int64_t remainder;
  int fraction_sign = 0;
};

uint64_t shifted_left(uint64_t bits, uint64_t places) { return places < 64 ? bits << places : 0; }

}  // namespace

double apply_to_reals(Expression::Kind kind, double left, double right) {
  using enum Expression::Kind;
  switch (kind) {
    case kAdd:
      return left + right;
    case kSubtract:
      return left - right;
    case kMultiply:
      return left * right;
    case kDivide:
      return left / right;
    case kFloorDivide:
      return std::floor(left / right);
    case kMin:
      return std::min(left, right);
    default:
      return std::max(left, right);
  }
}

int64_t apply_to_integers(Expression::Kind kind, int64_t left, int64_t right) {
  using enum Expression::Kind;
  const auto x = static_cast<uint64_t>(left);
  const auto y = static_cast<uint64_t>(right);
  switch (kind) {
    case kAdd:
      return static_cast<int64_t>(x + y);
    case kSubtract:
      return static_cast<int64_t>(x - y);
    case kMultiply:
      return static_cast<int64_t>(x * y);
    case kDivide:
      return Division(left, right).quotient;
    case kFloorDivide:
    case kCeilDivide: {
      const Division division(left, right);
      const int direction = kind == kFloorDivide ? -1 : 1;
      return division.quotient + (division.fraction_sign == direction ? direction : 0);
    }
    case kRemainder:
      return Division(left, right).remainder;
    case kDivideUnsigned:
      return static_cast<int64_t>(y == 0 ? 0 : x / y);
    case kCeilDivideUnsigned:
      return static_cast<int64_t>(y == 0 || x == 0 ? 0 : (x - 1) / y + 1);
    case kRemainderUnsigned:
      return static_cast<int64_t>(y == 0 ? x : x % y);
    case kMax:
      return std::max(left, right);
    case kMin:
      return std::min(left, right);
    case kMaxUnsigned:
      return x < y ? right : left;
    case kMinUnsigned:
      return x < y ? left : right;
    case kAnd:
      return left & right;
    case kOr:
      return left | right;
    case kXor:
      return left ^ right;
    case kShiftLeft:
      return static_cast<int64_t>(shifted_left(x, y));
    case kShiftRight:
      return left >> std::min<uint64_t>(y, 63);
    case kShiftRightUnsigned:
      return static_cast<int64_t>(y < 64 ? x >> y : 0);
    case kEqual:
      return left == right ? 1 : 0;
    case kLess:
      return left < right ? 1 : 0;
    case kLessUnsigned:
      return x < y ? 1 : 0;
    case kCountOnes:
      return std::popcount(x & (shifted_left(1, y) - 1));
    default:
      const uint64_t unused = 64 - std::clamp<uint64_t>(y, 1, 64);
      return static_cast<int64_t>(x << unused) >> unused;
  }
}

int64_t truncated(double real) {
  if (std::abs(real) < 0x1p63) return static_cast<int64_t>(real);
  return std::isnan(real) ? 0 : real > 0 ? INT64_MAX : INT64_MIN;
}

}  // namespace kernelc::plan
