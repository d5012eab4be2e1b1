#include <fmt/format.h>

#include "ir/dialect/signature.hpp"
#include "ir/dialect/verifiers.hpp"
#include "ir/fusion/element_ops.hpp"
#include "ir/fusion/indexed_expr.hpp"
#include "ir/ops/core/indexing/pad.td.hpp"

namespace kernelc::ir {
namespace {

using plan::Expression;

// (index - low) modulo the period. The host takes `low` into range, so a kernel divides no negative number.
int wrapped(IndexedExpr& writer, int index, int64_t low, const Expression& length) {
  const Expression period = max(length, whole(1));
  const Expression start = whole(-low) - floor_divide(whole(-low), period) * period;
  return writer.apply("remsi", writer.apply("addi", index, writer.size(start)), writer.size(period));
}

int coordinate_in_x(IndexedExpr& writer, PadMode mode, int index, int64_t low, const Expression& size) {
  if (mode == PadMode::kWrap) return wrapped(writer, index, low, size);
  if (mode == PadMode::kReflect) {
    const Expression period = whole(2) * (size - whole(1));
    const int forward = wrapped(writer, index, low, period);
    return writer.apply("minsi", forward, writer.apply("subi", writer.size(max(period, whole(1))), forward));
  }
  const int shifted = writer.apply("subi", index, writer.size(whole(low)));
  if (mode == PadMode::kConstant) return shifted;
  return writer.apply("minsi", writer.apply("maxsi", shifted, writer.size(whole(0))), writer.size(size - whole(1)));
}

int padding_value(IndexedExpr& writer, FusedRewriter& rewriter, PadOp op) {
  const mlir::Value value = op.getValue();
  if (!value) return writer.expr.integer(element_of(op.getX()), 0);
  if (const std::optional<int> constant = add_constant(writer.expr, value)) return *constant;
  return writer.load_at(is_tensor(value) ? value : rewriter.as_tensor(value), {});
}

}  // namespace

mlir::LogicalResult PadOp::verify() {
  const mlir::RankedTensorType x = getX().getType();
  if (std::ssize(getLow()) != x.getRank() || std::ssize(getHigh()) != x.getRank()) {
    return error_at(*this) << "low and high must each have an amount for every axis of " << x << ", not "
                           << getLowAttr() << " and " << getHighAttr();
  }
  if (const mlir::Value value = getValue()) {
    if (getMode() != PadMode::kConstant) return error_at(*this) << "only the mode \"constant\" takes a value";
    const mlir::Type rank_0 = mlir::RankedTensorType::get({}, x.getElementType());
    if (value.getType() != x.getElementType() && value.getType() != rank_0)
      return error_at(*this) << "value must be " << x.getElementType() << " or " << rank_0 << ", not "
                             << value.getType();
  }
  return verify_same_element(*this, "x", getX());
}

void PadOp::sizes(SizeRules& rules) {
  Shape shape = rules.of(getX());
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    const int64_t added = getLow()[axis] + getHigh()[axis];
    if (added < 0) {
      rules.require(-added, Relation::kAtMost, shape[axis],
                    fmt::format("along axis {}, it crops {{left}} elements, but x has {{right}}", axis));
    } else if (added > 0 && getMode() != PadMode::kConstant) {
      rules.require(1, Relation::kAtMost, shape[axis],
                    fmt::format("along axis {}, x has size {{right}}, so there is no element to pad with", axis));
    }
    if (added != 0) shape[axis] = sum(shape[axis], whole(added));
  }
  rules.result(getResult(), shape);
}

void PadOp::to_fused(FusedRewriter& rewriter) {
  IndexedExpr writer(rewriter.sizes);
  const Shape shape = rewriter.sizes.of(getX());
  std::vector<int> from = writer.indices(std::ssize(shape));
  std::optional<int> is_inside;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    const int64_t low = getLow()[axis];
    if (low == 0 && getHigh()[axis] <= 0) continue;
    const bool only_crops = low <= 0 && getHigh()[axis] <= 0;
    from[axis] = coordinate_in_x(writer, only_crops ? PadMode::kConstant : getMode(), from[axis], low, shape[axis]);
    if (only_crops || getMode() != PadMode::kConstant) continue;
    // As unsigned, a negative coordinate is beyond every size.
    const int test = writer.expr.apply("cmpi_ult", KC_ELEMENT_I1, {from[axis], writer.size(shape[axis])});
    is_inside = is_inside ? writer.expr.apply("andi", KC_ELEMENT_I1, {*is_inside, test}) : test;
  }
  int value = writer.load_at(getX(), from);
  if (is_inside)
    value = writer.expr.apply("select", element_of(getX()),
                              {*is_inside, value, padding_value(writer, rewriter, *this)});
  writer.replace(rewriter, *this, value);
}

}  // namespace kernelc::ir
