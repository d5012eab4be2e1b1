#include "ir/dialect/verifiers.hpp"
#include "ir/fusion/fused_rewriter.hpp"
#include "ir/lowering/lowering.hpp"
#include "ir/ops/core/views/given_sizes.hpp"
#include "ir/ops/core/views/reshape.td.hpp"

namespace kernelc::ir {
namespace {

// A double, since written sizes may be of any magnitude.
double static_count(mlir::RankedTensorType type) {
  double count = 1;
  for (const int64_t size : type.getShape())
    count *= mlir::ShapedType::isDynamic(size) ? 1 : static_cast<double>(size);
  return count;
}

}  // namespace

// ---- kc.reshape ----

mlir::LogicalResult ReshapeOp::verify() {
  const mlir::RankedTensorType result = getType();
  if (!getSizes().empty() && failed(verify_size_operands(*this, getSizes()))) return mlir::failure();
  if (getSizes().empty() && result.getNumDynamicDims() > 1)
    return error_at(*this) << "the result may have one ? at most, unless an index operand gives each, not "
                           << result;
  if (getSizes().empty() && !result.hasStaticShape() && static_count(result) == 0)
    return error_at(*this) << "the ? of " << result << " could be any size, since another size is 0";
  // Counts of elements are compared in 64 bits.
  for (const mlir::RankedTensorType type : {getX().getType(), result}) {
    if (static_count(type) > static_cast<double>(kMostElements))
      return error_at(*this) << "no tensor can have as many elements as " << type;
  }
  return verify_same_element(*this, "x", getX());
}

void ReshapeOp::sizes(SizeRules& rules) {
  const Size count(product(rules.of(getX())), "x", getX());
  if (!getSizes().empty() || getType().hasStaticShape()) {
    const Size given(product(shape_as_given(rules, getResult(), getSizes())), "the result", getResult());
    return rules.require(count, Relation::kEqual, given, "x has {left} elements, but the result has {right}");
  }
  const llvm::ArrayRef<int64_t> declared = getType().getShape();
  Shape shape;
  for (const int64_t size : declared) shape.push_back(whole(mlir::ShapedType::isDynamic(size) ? 1 : size));
  const Size fixed(product(shape), "the result", getResult());
  shape[llvm::find(declared, mlir::ShapedType::kDynamic) - declared.begin()] =
      quotient(count.value, fixed.value.integer);
  if (product(shape) != count.value)
    rules.require(count, Relation::kMultipleOf, fixed,
                  "x has {left} elements, but the result needs a multiple of {right}");
  rules.result(getResult(), shape);
}

void ReshapeOp::to_fused(FusedRewriter& rewriter) {
  rewriter.replace(rewriter.sizes.reshape(rewriter.builder, getX(), getType(), rewriter.result_shape()));
}

// ---- kcl.reshape_to ----

mlir::LogicalResult ReshapeToOp::verify() {
  return mlir::success(succeeded(verify_same_element(*this, "x", getX())) &&
                       succeeded(verify_size_operands(*this, getSizes())));
}

void ReshapeToOp::sizes(SizeRules& rules) { rules.result(getResult(), rules.from_operands(getType(), getSizes())); }

mlir::Value ReshapeToOp::viewed() { return getX(); }

void ReshapeToOp::lower(Lowerer& lowerer) {
  lowerer.bind(getResult(), lowerer.builder.reshape(lowerer.id(getX()), lowerer.result_shape(getResult()),
                                                    short_place_of(*this)));
}

}  // namespace kernelc::ir
