// kc.rms_norm for a plugin that has reductions and element-wise ops, and no kernel for norms.
#include <mlir/Dialect/Arith/IR/Arith.h>
#include <mlir/Dialect/Math/IR/Math.h>
#include <mlir/Dialect/Tensor/IR/Tensor.h>

#include "ir/ops/core/broadcast.td.hpp"
#include "ir/ops/core/norms.td.hpp"
#include "ir/ops/core/reduce.td.hpp"
#include "ir/ops/core/transpose.td.hpp"

namespace kernelc::ir {

llvm::SmallVector<mlir::Value> RmsNormOp::decompose(mlir::OpBuilder& builder) {
  namespace arith = mlir::arith;
  using mlir::Value;
  const mlir::Location place = getLoc();
  const bool is_wide = getX().getType().getElementType().isF64() || getType().getElementType().isF64();
  const mlir::FloatType working = is_wide ? builder.getF64Type() : builder.getF32Type();
  const auto converted = [&](Value value, mlir::Type element) -> Value {
    const mlir::RankedTensorType type = tensor_type(value).clone(element);
    if (type == value.getType()) return value;
    if (type.getElementTypeBitWidth() > tensor_type(value).getElementTypeBitWidth())
      return arith::ExtFOp::create(builder, place, type, value);
    return arith::TruncFOp::create(builder, place, type, value);
  };
  const auto spread = [&](Value value, Value like) -> Value {
    return BroadcastOp::create(builder, place, mlir::TypeRange(like.getType()), mlir::ValueRange{value, like});
  };
  const auto spread_number = [&](Value number, Value like) {
    return spread(
        mlir::tensor::FromElementsOp::create(builder, place, mlir::RankedTensorType::get({}, working), number),
        like);
  };
  const auto reversed = [&](Value value) -> Value {
    const mlir::RankedTensorType type = tensor_type(value);
    return TransposeOp::create(builder, place,
                               mlir::TypeRange(type.clone(llvm::to_vector(llvm::reverse(type.getShape())))),
                               mlir::ValueRange(value));
  };

  const Value x = converted(getX(), working);
  const mlir::RankedTensorType type = tensor_type(x);
  const int64_t last = type.getRank() - 1;
  const Value squares = arith::MulFOp::create(builder, place, x, x);
  const std::array<mlir::NamedAttribute, 2> sum_of_rows{
      {{"kind", builder.getStringAttr("sum")}, {"axes", builder.getI64ArrayAttr(last)}}};
  const Value sums = ReduceOp::create(builder, place, mlir::TypeRange(type.clone(type.getShape().drop_back())),
                                      mlir::ValueRange(squares), llvm::ArrayRef<mlir::NamedAttribute>(sum_of_rows));
  const Value length = mlir::tensor::DimOp::create(builder, place, x, last);
  const Value count = arith::SIToFPOp::create(
      builder, place, working, arith::IndexCastOp::create(builder, place, builder.getI64Type(), length));
  const Value means = arith::DivFOp::create(builder, place, sums, spread_number(count, sums));
  const Value eps = arith::ConstantOp::create(builder, place, builder.getFloatAttr(working, getEps()));
  const Value roots = mlir::math::SqrtOp::create(
      builder, place, arith::AddFOp::create(builder, place, means, spread_number(eps, sums)));
  // A broadcast adds leading axes, so the rows' axis must come first.
  const Value rows_first = spread(reversed(roots), reversed(x));
  const Value normal = arith::DivFOp::create(builder, place, x, reversed(rows_first));
  const Value scaled = arith::MulFOp::create(builder, place, normal, spread(converted(getGamma(), working), x));
  return {converted(scaled, getType().getElementType())};
}

}  // namespace kernelc::ir
