// The norms and kc.softmax for a plugin that has reductions and element-wise ops, and no kernel for norms. Like the
// kernels, these work in f32 or f64, round once, and overflow nowhere on the way.
#include <mlir/Dialect/Arith/IR/Arith.h>
#include <mlir/Dialect/Math/IR/Math.h>
#include <mlir/Dialect/Tensor/IR/Tensor.h>

#include <cmath>

#include "ir/ops/core/reductions/norms.td.hpp"
#include "ir/ops/core/reductions/softmax.td.hpp"
#include "ir/ops/core/views/transpose.td.hpp"
#include "ir/transforms/pieces.hpp"

namespace kernelc::ir {
namespace {

namespace arith = mlir::arith;
using mlir::Value;

class Rows : public Pieces {
 public:
  // The op has been widened, so its x is f64 if its result is.
  Rows(mlir::OpBuilder& builder, mlir::Operation* op, Value given)
      : Pieces(builder, op), x(converted(given, working_float(given))), result_(tensor_type(op->getResult(0))) {}

  // One for each row.
  Value of_rows(llvm::StringRef kind, Value terms) { return reduced(terms, kind, last_axis()); }

  Value means(Value terms) {
    const Value sums = of_rows("sum", terms);
    const mlir::Type i64 = mlir::IntegerType::get(x.getContext(), 64);
    const Value length = make<arith::IndexCastOp>(i64, make<mlir::tensor::DimOp>(x, last_axis()));
    return make<arith::DivFOp>(sums, broadcast(make<arith::SIToFPOp>(working_float(x), length), sums));
  }

  // Each row's value at all its places. A broadcast adds leading axes, so the rows' axis must come first.
  Value spread(Value values) { return reversed(broadcast(reversed(values), reversed(x))); }

  Value at_least(double least, Value values) { return make<arith::MaximumFOp>(values, filled(least, values)); }

  // (x - mean) / sqrt(variance + eps), or the same about 0.
  Value normalized(double eps, bool is_centered) {
    // Dividing by a power of two is exact, and leaves no square that overflows or that underflows and matters.
    const double least = std::ldexp(1.0, llvm::APFloat::semanticsMinExponent(format()));
    const Value largest = of_rows("max", make<mlir::math::AbsFOp>(x));
    const Value scales = power_of_two_in(at_least(std::max(std::sqrt(eps), least), largest));
    Value terms = make<arith::DivFOp>(x, spread(scales));
    // The second round removes the first mean's rounding error.
    for (int round = 0; is_centered && round < 2; ++round) terms = make<arith::SubFOp>(terms, spread(means(terms)));
    const Value floor = make<arith::DivFOp>(filled(std::sqrt(eps), scales), scales);
    // A row of equal values gives zeros, however large they are.
    const Value scaled_eps = at_least(eps > 0 ? least : 0, make<arith::MulFOp>(floor, floor));
    const Value variances = make<arith::AddFOp>(means(make<arith::MulFOp>(terms, terms)), scaled_eps);
    return make<arith::DivFOp>(terms, spread(make<mlir::math::SqrtOp>(variances)));
  }

  Value weights(Value vector) { return broadcast(converted(vector, working_float(x)), x); }
  Value rounded(Value result) { return converted(result, result_.getElementType()); }
  double greatest() const { return std::ldexp(1.0, llvm::APFloat::semanticsMaxExponent(format())); }

  const Value x;

 private:
  int64_t last_axis() const { return tensor_type(x).getRank() - 1; }
  const llvm::fltSemantics& format() const { return working_float(x).getFloatSemantics(); }

  Value reversed(Value tensor) {
    const mlir::RankedTensorType type = tensor_type(tensor);
    return write<TransposeOp>(type.clone(llvm::to_vector(llvm::reverse(type.getShape()))), tensor);
  }

  // The greatest finite one that is not above each value, which is positive and normal. An infinity's bits are the
  // mask of the exponent.
  Value power_of_two_in(Value values) {
    const mlir::RankedTensorType type = tensor_type(values);
    const mlir::Type integer = mlir::IntegerType::get(x.getContext(), type.getElementTypeBitWidth());
    const mlir::Type bits = tensor_type(values).clone(integer);
    const Value finite = make<arith::MinimumFOp>(values, filled(greatest(), values));
    const Value mask = make<arith::BitcastOp>(bits, filled(INFINITY, values));
    return make<arith::BitcastOp>(type, make<arith::AndIOp>(make<arith::BitcastOp>(bits, finite), mask));
  }

  mlir::RankedTensorType result_;
};

}  // namespace

llvm::SmallVector<Value> RmsNormOp::decompose(mlir::OpBuilder& builder) {
  Rows rows(builder, *this, getX());
  const Value normal = rows.normalized(getEps(), /*is_centered=*/false);
  return {rows.rounded(rows.make<arith::MulFOp>(normal, rows.weights(getGamma())))};
}

llvm::SmallVector<Value> LayerNormOp::decompose(mlir::OpBuilder& builder) {
  Rows rows(builder, *this, getX());
  const Value normal = rows.normalized(getEps(), /*is_centered=*/true);
  const Value scaled = rows.make<arith::MulFOp>(normal, rows.weights(getGamma()));
  return {rows.rounded(rows.make<arith::AddFOp>(scaled, rows.weights(getBeta())))};
}

// A row of minus infinities is shifted by 0 and divided by 1, or for NaN by 0. Any other row's sum is at least 1.
llvm::SmallVector<Value> SoftmaxOp::decompose(mlir::OpBuilder& builder) {
  if (!is_tensor(getX())) return {};
  Rows rows(builder, *this, getX());
  const Value largest = rows.of_rows("max", rows.x);
  const Value is_masked =
      rows.make<arith::CmpFOp>(arith::CmpFPredicate::OEQ, largest, rows.filled(-INFINITY, largest));
  const Value shifts = rows.make<arith::SelectOp>(is_masked, rows.filled(0, largest), largest);
  const Value powers = rows.make<mlir::math::ExpOp>(rows.make<arith::SubFOp>(rows.x, rows.spread(shifts)));
  const Value sums = rows.at_least(getNanIfMasked() ? 0 : 1, rows.of_rows("sum", powers));
  return {rows.rounded(rows.make<arith::DivFOp>(powers, rows.spread(sums)))};
}

}  // namespace kernelc::ir
