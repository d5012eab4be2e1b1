#include "ir/transforms/pieces.hpp"

#include <mlir/Dialect/Arith/IR/Arith.h>
#include <mlir/Dialect/Tensor/IR/Tensor.h>

#include "ir/ops/core/reductions/reduce.td.hpp"
#include "ir/ops/core/views/broadcast.td.hpp"

namespace kernelc::ir {

using mlir::Value;

Value Pieces::converted(Value x, mlir::Type element) {
  const mlir::RankedTensorType type = tensor_type(x).clone(element);
  if (type == x.getType()) return x;
  const bool is_wider = type.getElementTypeBitWidth() > tensor_type(x).getElementTypeBitWidth();
  return is_wider ? make<mlir::arith::ExtFOp>(type, x) : make<mlir::arith::TruncFOp>(type, x);
}

Value Pieces::typed_like(Value x, Value other) {
  const mlir::Type type = tensor_type(other).clone(tensor_type(x).getElementType());
  return type == x.getType() ? x : make<mlir::tensor::CastOp>(type, x);
}

// It keeps to the form that every version of the plugin ABI knows: a tensor, and another for the shape.
Value Pieces::broadcast(Value x, Value like) {
  if (!is_tensor(x)) x = make<mlir::tensor::FromElementsOp>(mlir::RankedTensorType::get({}, x.getType()), x);
  return write<BroadcastOp>(tensor_type(like).clone(tensor_type(x).getElementType()), {x, like});
}

Value Pieces::filled(double value, Value like) {
  const mlir::Type element = tensor_type(like).getElementType();
  const mlir::Attribute number = builder_.getFloatAttr(element, value);
  const auto one = mlir::DenseElementsAttr::get(mlir::RankedTensorType::get({}, element), number);
  return broadcast(make<mlir::arith::ConstantOp>(one), like);
}

Value Pieces::reduced(Value x, llvm::StringRef kind, llvm::ArrayRef<int64_t> axes) {
  const mlir::RankedTensorType type = tensor_type(x);
  llvm::SmallVector<int64_t> kept;
  for (const int64_t axis : llvm::seq(type.getRank())) {
    if (!llvm::is_contained(axes, axis)) kept.push_back(type.getDimSize(axis));
  }
  llvm::SmallVector<mlir::NamedAttribute> attributes{{"kind", builder_.getStringAttr(kind)},
                                                     {"axes", builder_.getI64ArrayAttr(axes)}};
  if (type.getElementType().isF64())
    attributes.emplace_back("accuracy", enum_attribute(x.getContext(), Accuracy::kStandard));
  return write<ReduceOp>(type.clone(kept), x, attributes);
}

mlir::FloatType working_float(Value x) {
  mlir::Builder builder(x.getContext());
  return tensor_type(x).getElementType().isF64() ? builder.getF64Type() : builder.getF32Type();
}

}  // namespace kernelc::ir
