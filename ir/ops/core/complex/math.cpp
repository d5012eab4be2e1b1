// kc.complex_math, as real arithmetic on the parts.
#include <mlir/Dialect/Math/IR/Math.h>
#include <mlir/Dialect/Tensor/IR/Tensor.h>

#include <cmath>
#include <numbers>

#include "ir/dialect/signature.hpp"
#include "ir/ops/core/complex/math.td.hpp"
#include "ir/ops/core/complex/parts.hpp"
#include "ir/ops/core/complex/real_arithmetic.hpp"

namespace kernelc::ir {
namespace {

namespace arith = mlir::arith;
namespace math = mlir::math;
using mlir::Value;
using Kind = ComplexMathKind;

struct Complex {
  Real re;
  Real im;
};

// An operand may be real.
struct Operand {
  Real re;
  std::optional<Real> im;

  Complex promoted() const { return {re, im ? *im : re.constant(0)}; }
};

Real magnitude(const Real& x) { return x.apply<math::AbsFOp>(); }
Real larger_part(const Complex& z) { return magnitude(z.re).apply<arith::MaxNumFOp>(magnitude(z.im)); }

// Which of three powers of two brings a complex number into a safe range.
class Range {
 public:
  // A part above 2^high is large, and one below 2^low is small.
  Range(const Complex& z, int high, int low)
      : size_(larger_part(z)), is_large_(size_ > std::ldexp(1.0, high)), is_small_(size_ < std::ldexp(1.0, low)) {}

  Real pick(double if_large, double if_small, double otherwise) const {
    return is_large_.select(size_.constant(if_large),
                            is_small_.select(size_.constant(if_small), size_.constant(otherwise)));
  }
  Real power_of_two(int if_large, int if_small) const {
    return pick(std::ldexp(1.0, if_large), std::ldexp(1.0, if_small), 1);
  }
  // The larger part's magnitude. A NaN counts only if both parts are one.
  const Real& size() const { return size_; }

 private:
  Real size_;
  Real is_large_;
  Real is_small_;
};

// |z|², after z has been scaled by 2^down if it is large, or by 2^up if it is small. Both are even.
struct ScaledNorm {
  explicit ScaledNorm(const Complex& z)
      : down(z.re.is_f64() ? -600 : -70),
        up(z.re.is_f64() ? 600 : 100),
        range(z, z.re.is_f64() ? 500 : 50, z.re.is_f64() ? -500 : -50),
        scale(range.power_of_two(down, up)),
        squared(sum_of_squares(z.re * scale, z.im * scale)) {}

  // An infinite part wins over a NaN.
  Real sum_of_squares(const Real& x, const Real& y) const {
    return range.size().equals(INFINITY).select(range.size(), x.apply<math::FmaOp>(x, y * y));
  }

  int down;
  int up;
  Range range;
  Real scale;
  Real squared;
};

Real absolute(const Complex& z) {
  const ScaledNorm norm(z);
  return norm.squared.apply<math::SqrtOp>() * norm.range.power_of_two(-norm.down, -norm.up);
}

Real angle(const Complex& z) { return z.im.apply<math::Atan2Op>(z.re); }

Complex add(const Operand& x, const Operand& y) {
  return {x.re + y.re, x.im && y.im ? *x.im + *y.im : x.im ? *x.im : y.im.value()};
}

// Subtracting from +0 keeps 1 - (2 + 0i) on the upper side of the logarithm's cut.
Complex subtract(const Operand& x, const Operand& y) {
  return {x.re - y.re, y.im ? x.promoted().im - *y.im : x.im.value()};
}

Complex multiply(const Operand& x, const Operand& y) {
  if (!x.im) return {x.re * y.re, x.re * y.im.value()};
  if (!y.im) return {x.re * y.re, *x.im * y.re};
  return {x.re * y.re - *x.im * *y.im, x.re * *y.im + *x.im * y.re};
}

// Smith's method divides through by the divisor's larger part. Its sums can still overflow just below the largest
// number, and lose digits near the subnormals, so both operands are first moved away from those.
Complex divide(const Complex& x, const Complex& y) {
  constexpr int kDown = -2;
  const bool is_f64 = x.re.is_f64();
  const int up = is_f64 ? 106 : 48;
  const auto range_of = [&](const Complex& z) { return is_f64 ? Range(z, 1021, -968) : Range(z, 125, -101); };
  const Range x_range = range_of(x);
  const Real x_scale = x_range.power_of_two(kDown, up);
  const Real y_scale = range_of(y).power_of_two(kDown, up);
  // Multiplying both by -i makes the divisor's imaginary part its real one.
  const Real turns = magnitude(y.re) < magnitude(y.im);
  const auto prepared = [&](const Complex& z, const Real& scale) -> Complex {
    return {turns.select(z.im, z.re) * scale, turns.select(-z.re, z.im) * scale};
  };
  const auto [a, b] = prepared(x, x_scale);
  const auto [c, d] = prepared(y, y_scale);
  const Real ratio = d / c.equals(0).select(c.constant(1), c);
  const Real divisor = c + d * ratio;
  const Real unscale = y_scale * x_range.power_of_two(-kDown, -up);
  return {(a + b * ratio) / divisor * unscale, (b - a * ratio) / divisor * unscale};
}

// Where e^re overflows, a part of the result may not, so it is applied in two halves.
Complex exponential(const Complex& z) {
  const Real is_large = z.re > (z.re.is_f64() ? 700 : 80);
  const Real first = is_large.select(z.re * 0.5, z.re).apply<math::ExpOp>();
  const Real second = is_large.select(first, first.constant(1));
  const Real real = first * z.im.apply<math::CosOp>() * second;
  const Real imag = z.im.equals(0).select(z.im, first * z.im.apply<math::SinOp>() * second);
  // As in C, an infinite real part settles the magnitude, even if the angle is not finite.
  const Real lacks_angle = magnitude(z.re).equals(INFINITY) & real.differs(real);
  return {lacks_angle.select(first, real),
          (lacks_angle & (z.re < 0)).select(first.apply<math::CopySignOp>(z.im), imag)};
}

// Near the unit circle, |z|² - 1 is formed without rounding |z|² first.
Complex logarithm(const Complex& z) {
  const ScaledNorm norm(z);
  const Real large = norm.range.size();
  const Real small = magnitude(z.re).apply<arith::MinimumFOp>(magnitude(z.im));
  const Real one = large.constant(1);
  const Real near = small.apply<math::FmaOp>(small, (large - one) * (large + one)).apply<math::Log1pOp>() * 0.5;
  const Real unscale = norm.range.pick(-norm.down * std::numbers::ln2, -norm.up * std::numbers::ln2, 0);
  const Real far = norm.squared.apply<math::LogOp>() * 0.5 + unscale;
  return {((large > 0.5) & (large < 2)).select(near, far), angle(z)};
}

// The larger part of the root is formed with no cancellation, and the smaller one from that.
Complex square_root(const Complex& z) {
  const ScaledNorm norm(z);
  const Real height = magnitude(z.im);
  const Real is_infinite = height.equals(INFINITY);
  const Real half_sum = (magnitude(z.re) * norm.scale + norm.squared.apply<math::SqrtOp>()) * 0.5;
  const Real root = half_sum.apply<math::SqrtOp>() * norm.range.power_of_two(-norm.down / 2, -norm.up / 2);
  const Real large = is_infinite.select(height, root);
  const Real small = (is_infinite | large.equals(0)).select(height, height / (large * 2));
  const Real is_left = z.re < 0;
  return {is_left.select(small, large), is_left.select(large, small).apply<math::CopySignOp>(z.im)};
}

bool is_binary(Kind kind) { return kind <= Kind::kNe; }

class Decomposer {
 public:
  Decomposer(ComplexMathOp op, mlir::OpBuilder& builder) : op_(op), builder_(builder), pieces_(builder, op) {}

  Value build() {
    const Operand x = operand(op_.getX());
    return is_binary(op_.getKind()) ? binary(x, operand(op_.getY())) : unary(x.promoted());
  }

 private:
  // In the result's shape and, for a conversion, in its width.
  Real part(Value value) {
    const mlir::Type from = element_type(value.getType());
    const mlir::Type given = with_element(op_.getType(), from);
    if (value.getType() != given) value = pieces_.make<mlir::tensor::CastOp>(given, value);
    const mlir::Type wanted = part_type(op_.getType());
    if (op_.getKind() != Kind::kConvert || wanted == given) return {pieces_, value};
    return {pieces_, from.isF64() ? pieces_.make<arith::TruncFOp>(wanted, value)
                                  : pieces_.make<arith::ExtFOp>(wanted, value)};
  }

  Operand operand(Value value) {
    if (!is_complex(value)) return {part(value), std::nullopt};
    return {part(part_of(builder_, op_.getLoc(), value, false)),
            part(part_of(builder_, op_.getLoc(), value, true))};
  }

  Value join(const Complex& z) { return joined(builder_, op_.getLoc(), z.re.value(), z.im.value()); }

  Value binary(const Operand& x, const Operand& y) {
    switch (op_.getKind()) {
      case Kind::kAdd:
        return join(add(x, y));
      case Kind::kSub:
        return join(subtract(x, y));
      case Kind::kMul:
        return join(multiply(x, y));
      case Kind::kDiv:
        return join(y.im ? divide(x.promoted(), y.promoted()) : Complex{x.re / y.re, x.im.value() / y.re});
      case Kind::kEq:
        return (x.re.equals(y.re) & x.promoted().im.equals(y.promoted().im)).value();
      default:
        return (x.re.differs(y.re) | x.promoted().im.differs(y.promoted().im)).value();
    }
  }

  Value unary(const Complex& z) {
    switch (op_.getKind()) {
      case Kind::kNeg:
        return join({-z.re, -z.im});
      case Kind::kAbs:
        return absolute(z).value();
      case Kind::kAngle:
        return angle(z).value();
      case Kind::kExp:
        return join(exponential(z));
      case Kind::kLog:
        return join(logarithm(z));
      case Kind::kSqrt:
        return join(square_root(z));
      default:
        return join(z);
    }
  }

  ComplexMathOp op_;
  mlir::OpBuilder& builder_;
  Pieces pieces_;
};

}  // namespace

mlir::LogicalResult ComplexMathOp::verify() {
  const Kind kind = getKind();
  if (is_binary(kind) != static_cast<bool>(getY()))
    return error_at(*this) << "kind " << getKindAttr() << " takes "
                           << (is_binary(kind) ? "two operands" : "one operand");
  if (!plan_type_of(getType())) return error_at(*this) << "its result " << type_fault(getType());
  if (kind == Kind::kConvert) {
    if (is_complex(getResult())) return verify_same_rank(*this);
    return error_at(*this) << "kind \"convert\" gives complex numbers, not " << element_type(getType())
                           << "; kc.real drops the imaginary parts";
  }
  const mlir::Type x = element_type(getX().getType());
  const mlir::Type y = getY() ? element_type(getY().getType()) : x;
  if (!is_complex(x) && !is_complex(y))
    return error_at(*this) << "no operand is complex; use arith or math, or kind \"convert\" first";
  if (part_type(x) != part_type(y))
    return error_at(*this) << "the parts of x and y must have one type, but x is " << x << " and y is " << y;
  if (kind == Kind::kEq || kind == Kind::kNe)
    return verify_result_element(*this, mlir::IntegerType::get(getContext(), 1));
  return verify_result_element(*this, kind == Kind::kAbs || kind == Kind::kAngle ? part_type(x) : complex_type(x));
}

void ComplexMathOp::sizes(SizeRules& rules) { elementwise_sizes(rules, *this); }

llvm::SmallVector<Value> ComplexMathOp::decompose(mlir::OpBuilder& builder) {
  return {Decomposer(*this, builder).build()};
}

}  // namespace kernelc::ir
