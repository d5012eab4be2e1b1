// kc.dot and the 2-norm of complex numbers, from real sums.
#include <mlir/Dialect/Tensor/IR/Tensor.h>

#include "ir/dialect/locations.hpp"
#include "ir/ops/core/complex/math.td.hpp"
#include "ir/ops/core/complex/real_arithmetic.hpp"
#include "ir/ops/core/complex/split.hpp"
#include "ir/ops/core/reductions/reduce.td.hpp"
#include "ir/ops/core/views/reshape.td.hpp"

namespace kernelc::ir {
namespace {

using mlir::Value;

// An exact sum is rounded once, so its terms from both parts must lie in one tensor.
Value side_by_side(Pieces& pieces, Value first, Value second, int64_t axis) {
  const auto with_axis = [&](Value x) {
    return tensor_type(x).getRank() > 0 ? x : pieces.write<ReshapeOp>(tensor_type(x).clone({1}), x);
  };
  return pieces.make<mlir::tensor::ConcatOp>(axis, mlir::ValueRange{with_axis(first), with_axis(second)});
}

Value split_dot(ComplexSplitter& splitter, DotOp op) {
  op->setLoc(location_of_pieces(op));
  require_size_rules(op);
  Pieces pieces(splitter.builder, op);
  const auto type = mlir::cast<mlir::RankedTensorType>(part_type(op.getType()));
  const auto part = [&](Value z, bool imaginary) {
    return Real(pieces,
                pieces.typed_like(pieces.converted(splitter.part(z, imaginary), type.getElementType()), op.getX()));
  };
  // The sum of a · b + c · d.
  const auto sum = [&](const Real& a, const Real& b, const Real& c, const Real& d) {
    if (!splitter.is_exact(op))
      return pieces.reduced((a * b + c * d).value(), "sum",
                            llvm::to_vector(llvm::seq(op.getX().getType().getRank())));
    const Value left = side_by_side(pieces, a.value(), c.value(), 0);
    const Value right = side_by_side(pieces, b.value(), d.value(), 0);
    return pieces.write<DotOp>(type, {left, right},
                               {{"accuracy", enum_attribute(op.getContext(), Accuracy::kExact)}});
  };
  const Real x_real = part(op.getX(), false);
  const Real x_imag = op.getConjX() ? -part(op.getX(), true) : part(op.getX(), true);
  const Real y_real = part(op.getY(), false);
  const Real y_imag = part(op.getY(), true);
  const Value real = sum(x_real, y_real, -x_imag, y_imag);
  return joined(splitter.builder, op.getLoc(), real, sum(x_real, y_imag, x_imag, y_real));
}

Value split_norm(ComplexSplitter& splitter, ReduceOp op) {
  Pieces pieces(splitter.builder, op);
  const std::vector<int64_t> axes = op.reduced_axes();
  if (splitter.is_exact(op) && !axes.empty()) {
    const Value real = splitter.part(op.getX(), false);
    const Value both = side_by_side(pieces, real, splitter.part(op.getX(), true), axes.front());
    return pieces.write<ReduceOp>(op.getType(), both, op->getAttrDictionary().getValue());
  }
  const Value real = splitter.on_part(op, false)->getResult(0);
  const Value norms = joined(splitter.builder, op.getLoc(), real, splitter.on_part(op, true)->getResult(0));
  return pieces.write<ComplexMathOp>(op.getType(), norms,
                                     {{"kind", enum_attribute(op.getContext(), ComplexMathKind::kAbs)}});
}

Value split_sum(ComplexSplitter& splitter, mlir::Operation* op) {
  if (auto dot = mlir::dyn_cast<DotOp>(op)) return split_dot(splitter, dot);
  auto reduce = mlir::dyn_cast<ReduceOp>(op);
  return reduce && reduce.getKind() == ReduceKind::kNorm2 ? split_norm(splitter, reduce) : nullptr;
}

const Registration<SplitRule> kSumRule({nullptr, split_sum});

}  // namespace
}  // namespace kernelc::ir
