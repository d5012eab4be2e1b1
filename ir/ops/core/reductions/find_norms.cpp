// The pattern of a norm that is written in pieces:
//
//     %squares = arith.mulf %x, %x
//     %sums = kc.reduce %squares {kind = "sum", axes = [-1], keep_dims = true}
//     %factors = math.rsqrt (%sums / 64 + 1e-6)
//     %y = arith.mulf %x, (kc.broadcast %factors)
//
// becomes
//
//     %y = kc.rms_norm %x, %ones {eps = 1e-6}
//
// It is a kc.layer_norm if x less its mean stands for x. Gamma and beta stay as they are written, with their
// roundings, and kc-fuse makes them the norm's epilogue.
#include <mlir/Dialect/Arith/IR/Arith.h>
#include <mlir/Dialect/Math/IR/Math.h>

#include <cmath>

#include "ir/ops/core/reductions/norms.td.hpp"
#include "ir/patterns/evaluate.hpp"
#include "ir/patterns/matcher.hpp"
#include "ir/transforms/pieces.hpp"

namespace kernelc::ir {
namespace {

namespace arith = mlir::arith;
namespace math = mlir::math;
using mlir::Operation;
using mlir::Value;

// A norm's kernel never splits a row, and reads a strided one slowly. Reductions serve longer ones better.
constexpr int64_t kLongestRow = 65536;
constexpr int64_t kLongestStridedRow = 4096;

struct Norm {
  Term x;
  int label = kUnit;  // of a row's axis
  double eps = 0;
  bool is_centered = false;
  Term weight;  // a factor that is applied before the one of the norm, or with it
};

class NormFinder {
 public:
  NormFinder(Matcher& matcher, Operation* root)
      : matcher_(matcher),
        root_(root),
        result_(matcher.term(root->getResult(0))),
        shape_(matcher.shape(result_.value)) {}

  std::optional<Norm> find() {
    if (mlir::isa<arith::DivFOp>(root_)) return with_weight(result_.operand(0), under_root(result_.operand(1)));
    return in_either_order(result_, [&](const Term& x, const Term& factor) {
      if (const Term variance = under_inverse_root(factor)) return with_weight(x, variance);
      return in_either_order(matcher_.made_by<arith::MulFOp>(factor), [&](const Term& inner, const Term& weight) {
        return norm_of(x, under_inverse_root(inner), weight);
      });
    });
  }

  void rewrite(const Norm& norm) {
    Labels labels = result_.labels;
    Shape shape = shape_;
    std::rotate(labels.begin() + norm.label, labels.begin() + norm.label + 1, labels.end());
    std::rotate(shape.begin() + norm.label, shape.begin() + norm.label + 1, shape.end());
    const mlir::Type element = tensor_type(result_.value).getElementType();
    const mlir::Type f32 = matcher_.builder.getF32Type();
    const mlir::Type type = type_of_shape(shape, norm.weight ? f32 : element);
    const Value x = matcher_.arranged(norm.x, labels, shape);
    const Value ones = matcher_.filled(1, f32, {shape.back()});
    const mlir::NamedAttribute eps("eps", matcher_.builder.getF64FloatAttr(norm.eps));
    // Adding -0 changes no number, not even a zero.
    Value y =
        norm.is_centered
            ? Value(matcher_.write<LayerNormOp>(type, {x, ones, matcher_.filled(-0.0, f32, {shape.back()})}, eps))
            : Value(matcher_.write<RmsNormOp>(type, {x, ones}, eps));
    y = matcher_.arranged({y, labels}, result_.labels, shape_);
    if (norm.weight) {
      Pieces pieces(matcher_.builder, root_);
      const Value weight = pieces.converted(matcher_.arranged(norm.weight, result_.labels, shape_), f32);
      y = pieces.converted(pieces.make<arith::MulFOp>(y, weight), element);
    }
    matcher_.replace(result_.value, y);
  }

 private:
  Term base_of_power(const Term& term, double power) {
    const Term found = matcher_.made_by<math::PowFOp>(term);
    return number_in(found.operand(1).value) == power ? found.operand(0) : Term();
  }

  Term under_root(const Term& term) {
    const Term found = matcher_.made_by<math::SqrtOp>(term);
    return found ? found.operand(0) : base_of_power(term, 0.5);
  }

  Term under_inverse_root(const Term& term) {
    if (const Term found = matcher_.made_by<math::RsqrtOp>(term)) return found.operand(0);
    const Term quotient = matcher_.made_by<arith::DivFOp>(term);
    if (!quotient) return base_of_power(term, -0.5);
    const Term variance = under_root(quotient.operand(1));
    return variance && number_in(quotient.operand(0).value) == 1.0 ? variance : Term();
  }

  // What the term is the mean of, along the label.
  Term averaged(const Term& term, int label) {
    const plan::Expression& length = shape_[label];
    if (const Term quotient = matcher_.made_by<arith::DivFOp>(term))
      return matcher_.holds_size(quotient.operand(1).value, length) ? summed(quotient.operand(0), label) : Term();
    return in_either_order(matcher_.made_by<arith::MulFOp>(term), [&](const Term& sums, const Term& factor) {
      const bool is_inverse =
          is_constant(length) &&
          number_in(factor.value) == static_cast<float>(1 / static_cast<double>(length.integer));
      return is_inverse ? summed(sums, label) : Term();
    });
  }

  Term summed(const Term& sums, int label) { return matcher_.reduced(sums, ReduceKind::kSum, label); }

  // x, if the term is x less its mean.
  Term centered(const Term& term, int label) {
    const Term difference = matcher_.made_by<arith::SubFOp>(term);
    const Term x = difference.operand(0);
    return matcher_.same(x, averaged(difference.operand(1), label)) ? x : Term();
  }

  std::optional<Norm> with_weight(const Term& x, const Term& variance) {
    if (!variance) return std::nullopt;
    if (auto norm = norm_of(x, variance, {})) return norm;
    return in_either_order(matcher_.made_by<arith::MulFOp>(x),
                           [&](const Term& inner, const Term& weight) { return norm_of(inner, variance, weight); });
  }

  std::optional<Norm> norm_of(const Term& x, const Term& variance, const Term& weight) {
    if (!variance) return std::nullopt;
    const Term sum = matcher_.made_by<arith::AddFOp>(variance);
    if (!sum) return norm_of(x, variance, 0, weight);
    return in_either_order(sum, [&](const Term& mean, const Term& added) {
      const double eps = number_in(added.value).value_or(-1);
      return eps >= 0 && std::isfinite(eps) ? norm_of(x, mean, eps, weight) : std::nullopt;
    });
  }

  std::optional<Norm> norm_of(const Term& x, const Term& mean_square, double eps, const Term& weight) {
    const Term mean = matcher_.source(mean_square);
    const int* lacked = llvm::find_if(result_.labels, [&](int label) { return !mean.has(label); });
    if (lacked == result_.labels.end() || !suits_the_kernel(*lacked)) return std::nullopt;
    const int label = *lacked;
    const Term squares = averaged(mean, label);
    const Term product = matcher_.made_by<arith::MulFOp>(squares);
    const Term first = product ? product.operand(0) : base_of_power(squares, 2);
    const Term second = product ? product.operand(1) : first;
    if (!first || !only_feeds(mean.value.getDefiningOp(), root_)) return std::nullopt;
    const Term uncentered = centered(x, label);
    const bool is_centered =
        matcher_.same(uncentered, centered(first, label)) && matcher_.same(uncentered, centered(second, label));
    if (!is_centered && !(matcher_.same(x, first) && matcher_.same(x, second))) return std::nullopt;
    const Term source = matcher_.source(is_centered ? uncentered : x, Casts::kExact);
    if (!source.has(label) || !holds_narrow_floats(source.value)) return std::nullopt;
    return Norm{source, label, eps, is_centered, weight};
  }

  bool suits_the_kernel(int label) const {
    const plan::Expression& length = shape_[label];
    const bool is_last =
        llvm::all_of(llvm::drop_begin(result_.labels, label + 1), [](int each) { return each == kUnit; });
    if (!is_constant(length)) return is_last && label > 0;
    return is_last ? length.integer <= kLongestRow : label > 0 && length.integer <= kLongestStridedRow;
  }

  Matcher& matcher_;
  Operation* root_;
  Term result_;
  Shape shape_;
};

void find_norm(Matcher& matcher, Operation* op) {
  if (!mlir::isa<arith::MulFOp, arith::DivFOp>(op) || !holds_narrow_floats(op->getResult(0))) return;
  NormFinder finder(matcher, op);
  if (const std::optional<Norm> norm = finder.find()) finder.rewrite(*norm);
}

const Registration<PatternRule> kNorms({find_norm});

}  // namespace
}  // namespace kernelc::ir
