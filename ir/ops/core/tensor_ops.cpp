// Registers and verifies the ops of tensor_ops.td. Sizes that are static are checked here, and the rest by the
// plan.
#include "ir/ops/core/tensor_ops.hpp"

#include <mlir/Dialect/Utils/IndexingUtils.h>
#include <mlir/IR/TypeUtilities.h>

#include "ir/dialect/enums.hpp"
#include "ir/ops/sparse/sparse_ops.hpp"

#define GET_OP_CLASSES
#include "ir/tensor_ops_defs.inc"

namespace kernelc::ir {
namespace {

using mlir::failure;
using mlir::LogicalResult;
using mlir::Operation;
using mlir::RankedTensorType;
using mlir::ShapedType;
using mlir::success;

LogicalResult verify_same_element(Operation* op) {
  const mlir::Type x = tensor_type(op->getOperand(0)).getElementType();
  const mlir::Type result = tensor_type(op->getResult(0)).getElementType();
  if (x == result) return success();
  return error_at(op) << "the result must have x's element type, " << x << ", not " << result;
}

LogicalResult verify_broadcast(Operation* op, RankedTensorType target) {
  const RankedTensorType x = tensor_type(op->getOperand(0));
  const auto fits = [](int64_t from, int64_t to) {
    return from == to || from == 1 || ShapedType::isDynamic(from) || ShapedType::isDynamic(to);
  };
  if (x.getRank() > target.getRank() || !llvm::equal(x.getShape(), target.getShape().take_back(x.getRank()), fits))
    return error_at(op) << x << " can't be broadcast to the shape of " << target;
  return verify_same_element(op);
}

LogicalResult verify_size_operands(Operation* op) {
  const RankedTensorType result = tensor_type(op->getResult(0));
  if (op->getNumOperands() == result.getNumDynamicDims() + 1) return success();
  return error_at(op) << "it must have a size for each ? of " << result;
}

// A double, since written sizes may be of any magnitude.
double static_count(RankedTensorType type) {
  double count = 1;
  for (const int64_t size : type.getShape()) count *= ShapedType::isDynamic(size) ? 1 : static_cast<double>(size);
  return count;
}

LogicalResult verify_rows(Operation* op, const char* role, mlir::Value value) {
  const auto type = mlir::dyn_cast<RankedTensorType>(value.getType());
  const mlir::Type element = mlir::getElementTypeOrSelf(value);
  if (type && type.getRank() > 0 && (element.isF64() || element.isF32() || element.isF16() || element.isBF16()))
    return success();
  return error_at(op) << role << " must be a tensor of f64, f32, f16 or bf16 with an axis or more, not "
                      << value.getType();
}

LogicalResult verify_norm(Operation* op) {
  if (failed(verify_rows(op, "x", op->getOperand(0))) || failed(verify_rows(op, "the result", op->getResult(0))))
    return failure();
  const RankedTensorType x = tensor_type(op->getOperand(0));
  for (const auto [role, weights] : llvm::zip(std::array{"gamma", "beta"}, op->getOperands().drop_front())) {
    if (failed(verify_rows(op, role, weights))) return failure();
    if (failed(mlir::verifyCompatibleShape(tensor_type(weights).getShape(), x.getShape().take_back()))) {
      return error_at(op) << role << " must be a vector as long as x's rows: x is " << x << " and " << role
                          << " is " << weights.getType();
    }
  }
  return verify_result_shape(op, x.getShape());
}

}  // namespace

void add_tensor_ops(mlir::Dialect& dialect) {
  add_ops<
#define GET_OP_LIST
#include "ir/tensor_ops_defs.inc"  // NOLINT(readability-duplicate-include): this expands another part of it.
      >(dialect);
}

LogicalResult BroadcastOp::verify() {
  return success(succeeded(verify_broadcast(*this, getLike().getType())) &&
                 succeeded(verify_result_shape(*this, getLike().getType().getShape())));
}

LogicalResult BroadcastToOp::verify() {
  return success(succeeded(verify_broadcast(*this, getType())) && succeeded(verify_size_operands(*this)));
}

std::vector<int64_t> TransposeOp::axes() {
  if (auto written = getPerm()) return *written;
  const auto all = llvm::seq(getX().getType().getRank());
  return {all.rbegin(), all.rend()};
}

LogicalResult TransposeOp::verify() {
  const RankedTensorType x = getX().getType();
  const std::vector<int64_t> order = axes();
  const auto all = llvm::seq(x.getRank());
  if (!std::is_permutation(order.begin(), order.end(), all.begin(), all.end()))
    return error_at(*this) << "perm must name each axis of " << x << " once, not " << getPermAttr();
  return success(succeeded(verify_same_element(*this)) &&
                 succeeded(verify_result_shape(*this, mlir::applyPermutation(x.getShape(), order))));
}

LogicalResult ReshapeOp::verify() {
  const RankedTensorType x = getX().getType();
  const RankedTensorType result = getType();
  if (result.getNumDynamicDims() > 1) return error_at(*this) << "the result may have one ? at most, not " << result;
  if (!result.hasStaticShape() && static_count(result) == 0)
    return error_at(*this) << "the ? of " << result << " could be any size, since another size is 0";
  const bool fits = result.hasStaticShape() ? static_count(x) == static_count(result)
                                            : std::fmod(static_count(x), static_count(result)) == 0;
  if (x.hasStaticShape() && !fits) return error_at(*this) << "the elements of " << x << " don't fill " << result;
  return verify_same_element(*this);
}

LogicalResult ReshapeToOp::verify() {
  return success(succeeded(verify_same_element(*this)) && succeeded(verify_size_operands(*this)));
}

LogicalResult GatherOp::verify() {
  const RankedTensorType x = getX().getType();
  if (x.getRank() == 0) return error_at(*this) << "x must have an axis or more, not " << x;
  llvm::SmallVector<int64_t> shape(getIndices().getType().getShape());
  llvm::append_range(shape, x.getShape().drop_front());
  return success(succeeded(verify_same_element(*this)) && succeeded(verify_result_shape(*this, shape)));
}

LogicalResult SoftmaxOp::verify() { return is_sparse(getX()) ? verify_sparse_softmax(*this) : verify_norm(*this); }
LogicalResult LayerNormOp::verify() { return verify_norm(*this); }
LogicalResult RmsNormOp::verify() { return verify_norm(*this); }

LogicalResult RequireOp::verify() {
  if (is_one_of(getRelation(), kRelationWords)) return success();
  return error_at(*this) << "the relation must be " << listed(kRelationWords) << ", not " << getRelationAttr();
}

}  // namespace kernelc::ir
