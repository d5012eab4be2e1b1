#include "ir/ops/attention/head_views.hpp"

#include <mlir/Dialect/Arith/IR/Arith.h>
#include <mlir/Dialect/Tensor/IR/Tensor.h>

#include <cmath>

#include "ir/ops/attention/scores_formula.hpp"
#include "ir/ops/core/views/reshape.td.hpp"
#include "ir/ops/core/views/transpose.td.hpp"
#include "ir/transforms/indices.hpp"

namespace kernelc::ir {
namespace {

namespace arith = mlir::arith;
using mlir::Operation;
using mlir::Value;

Shape padded_to(size_t rank, Shape shape) {
  shape.insert(shape.begin(), rank - shape.size(), whole(1));
  return shape;
}

std::vector<int64_t> swapping_axes(int64_t rank) {
  std::vector<int64_t> axes(llvm::seq(rank).begin(), llvm::seq(rank).end());
  std::swap(axes.end()[-2], axes.back());
  return axes;
}

// The operand, if x swaps its last two axes.
Value unswapped(Value x) {
  auto transpose = x.getDefiningOp<TransposeOp>();
  const int64_t rank = tensor_type(x).getRank();
  return transpose && rank >= 2 && transpose.axes() == swapping_axes(rank) ? transpose.getX() : Value();
}

struct DistinctHeads {
  Value heads;
  plan::Expression repeats;  // of each
};

// x is [batch, heads, rows, columns]. Nothing, unless it is a reshape of a broadcast along the last part of the
// heads.
std::optional<DistinctHeads> distinct_heads(Matcher& matcher, Value x) {
  const Shape shape = matcher.shape(x);
  const Value source = flat_source(matcher, x);
  const Shape repeated = matcher.shape(source);
  const auto matrix_of = [](const Shape& whole) { return Shape(whole.end() - 2, whole.end()); };
  if (repeated.size() < 3 || !matcher.same_shape(matrix_of(repeated), matrix_of(shape))) return std::nullopt;
  if (const Value before = unswapped(source)) {
    auto found = distinct_heads(matcher, in_shape(matcher, before, {shape[0], shape[1], shape[3], shape[2]}));
    if (found) found->heads = with_last_two_swapped(matcher, found->heads);
    return found;
  }
  if (!is_broadcast(source.getDefiningOp())) return std::nullopt;
  const Value original = source.getDefiningOp()->getOperand(0);
  if (!is_tensor(original)) return std::nullopt;
  const size_t first_head = matcher.same_size(repeated[0], shape[0]) ? 1 : 0;
  if (first_head == 0 && !is_one(shape[0])) return std::nullopt;
  const Shape own = padded_to(repeated.size(), matcher.shape(original));
  Shape expected = repeated;
  size_t end = repeated.size() - 2;
  for (; end > first_head && is_one(own[end - 1]); --end) expected[end - 1] = whole(1);
  if (!matcher.same_shape(own, expected)) return std::nullopt;
  const plan::Expression heads = product(std::span(own).subspan(first_head, end - first_head));
  return DistinctHeads{in_shape(matcher, original, {shape[0], heads, shape[2], shape[3]}),
                       product(std::span(repeated).subspan(end, repeated.size() - 2 - end))};
}

}  // namespace

bool keeps_order(Matcher& matcher, Operation* op) {
  if (mlir::isa_and_present<ReshapeOp, ReshapeToOp, mlir::tensor::CastOp>(op)) return true;
  if (auto transpose = mlir::dyn_cast_if_present<TransposeOp>(op)) {
    const auto is_long = [&](int64_t axis) { return transpose.getX().getType().getDimSize(axis) != 1; };
    return llvm::is_sorted(llvm::filter_to_vector(transpose.axes(), is_long));
  }
  if (!is_broadcast(op) || !is_tensor(op->getOperand(0))) return false;
  const Shape to = matcher.shape(op->getResult(0));
  return matcher.same_shape(padded_to(to.size(), matcher.shape(op->getOperand(0))), to);
}

Value flat_source(Matcher& matcher, Value x) {
  while (keeps_order(matcher, x.getDefiningOp())) x = x.getDefiningOp()->getOperand(0);
  return x;
}

Value in_shape(Matcher& matcher, Value x, const Shape& shape) {
  Value found;
  for (;; x = x.getDefiningOp()->getOperand(0)) {
    if (matcher.same_shape(matcher.shape(x), shape)) found = x;
    if (!keeps_order(matcher, x.getDefiningOp())) break;
  }
  return found
             ? found
             : matcher.sizes.reshape(matcher.builder, x, type_of_shape(shape, matcher.builder.getF32Type()), shape);
}

Value repeated_to(Matcher& matcher, Value x, const Shape& shape) {
  if (matcher.same_shape(matcher.shape(x), shape)) return x;
  return matcher.sizes.broadcast(matcher.builder, x, type_of_shape(shape, matcher.builder.getF32Type()), shape);
}

Value with_last_two_swapped(Matcher& matcher, Value x) {
  if (const Value before = unswapped(x)) return before;
  llvm::SmallVector<int64_t> sizes(tensor_type(x).getShape());
  std::swap(sizes.end()[-2], sizes.back());
  return matcher.make<TransposeOp>(tensor_type(x).clone(sizes), x,
                                   matcher.builder.getI64ArrayAttr(swapping_axes(std::ssize(sizes))));
}

Value inverted(Matcher& matcher, Value mask) {
  const Viewed viewed(mask);
  const auto negated = [&](Value x) -> Value {
    return matcher.make<arith::XOrIOp>(x, filled_like(matcher.builder, matcher.place, x, -1));
  };
  return is_tensor(viewed.source) ? viewed.of(matcher.builder, negated(viewed.source)) : negated(mask);
}

Value mask_behind(Matcher& matcher, Value bias) {
  Viewed viewed(bias);
  while (mlir::isa_and_present<arith::ExtFOp, arith::TruncFOp>(viewed.source.getDefiningOp()) &&
         holds_narrow_floats(viewed.source))
    viewed = Viewed(viewed.source.getDefiningOp()->getOperand(0), viewed.views);
  auto select = viewed.source.getDefiningOp<arith::SelectOp>();
  if (!select || !is_tensor(select.getCondition())) return nullptr;
  const std::optional<double> where_true = uniform_float(select.getTrueValue());
  const std::optional<double> where_false = uniform_float(select.getFalseValue());
  if (where_true == 0.0 && where_false == -INFINITY) return viewed.of(matcher.builder, select.getCondition());
  if (where_true != -INFINITY || where_false != 0.0) return nullptr;
  return viewed.of(matcher.builder, inverted(matcher, select.getCondition()));
}

std::optional<std::array<Value, 2>> without_repeated_heads(Matcher& matcher, Value k, Value v) {
  const auto keys = distinct_heads(matcher, k);
  const auto values = keys ? distinct_heads(matcher, v) : std::nullopt;
  if (!values) return std::nullopt;
  // k and v have equally many heads, so equal repeats leave equally many too, unless they are 0.
  const bool repeat_alike =
      keys->repeats == values->repeats && is_constant(keys->repeats) && keys->repeats.integer > 0;
  if (!repeat_alike && !matcher.same_size(matcher.shape(keys->heads)[1], matcher.shape(values->heads)[1]))
    return std::nullopt;
  return std::array{keys->heads, values->heads};
}

}  // namespace kernelc::ir
