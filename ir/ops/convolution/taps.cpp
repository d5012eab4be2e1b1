#include "ir/ops/convolution/taps.hpp"

#include <mlir/Dialect/Arith/IR/Arith.h>
#include <mlir/Dialect/Tensor/IR/Tensor.h>

#include "ir/ops/convolution/convolution.td.hpp"
#include "ir/ops/core/indexing/pad.td.hpp"
#include "ir/transforms/pieces.hpp"

namespace kernelc::ir {
namespace {

namespace arith = mlir::arith;
using mlir::Value;

Value padded(mlir::OpBuilder& builder, mlir::Operation* op, Value tensor, const Window& window, double fill) {
  mlir::RankedTensorType type = tensor_type(tensor);
  std::vector<int64_t> shape = type.getShape().vec();
  std::vector<int64_t> low(kFirstSpatialAxis);
  std::vector<int64_t> high(kFirstSpatialAxis);
  for (const WindowAxis& axis : window.axes) {
    low.push_back(axis.before);
    high.push_back(axis.after + (window.rounds_up ? axis.stride - 1 : 0));
    int64_t& size = shape[low.size() - 1];
    if (!mlir::ShapedType::isDynamic(size)) size += low.back() + high.back();
  }
  if (std::ranges::max(low) == 0 && std::ranges::max(high) == 0) return tensor;
  Pieces pieces(builder, op);
  const Value value = pieces.make<arith::ConstantOp>(builder.getFloatAttr(type.getElementType(), fill));
  return pieces.write<PadOp>(type.clone(shape), {tensor, value},
                             {{"low", builder.getI64ArrayAttr(low)}, {"high", builder.getI64ArrayAttr(high)}});
}

}  // namespace

llvm::SmallVector<Value> views_of_taps(mlir::OpBuilder& builder, mlir::Operation* op, Value tensor, double fill) {
  const Window window(op);
  int64_t count = 1;
  for (const WindowAxis& axis : window.axes) count *= axis.taps;
  if (window.is_transposed || count > kMostDecomposedTaps) return {};

  Sizes known(op->getParentOfType<mlir::func::FuncOp>());
  const Shape shape = known.of(tensor);
  llvm::SmallVector<mlir::OpFoldResult> sizes;
  for (const plan::Expression& size : window.result_shape(shape, shape[1]))
    sizes.push_back(is_constant(size) ? mlir::OpFoldResult(builder.getIndexAttr(size.integer))
                                      : known.value_of(size));
  llvm::SmallVector<mlir::OpFoldResult> offsets(sizes.size(), builder.getIndexAttr(0));
  llvm::SmallVector<mlir::OpFoldResult> strides(sizes.size(), builder.getIndexAttr(1));
  const Value source = padded(builder, op, tensor, window, fill);
  llvm::SmallVector<Value> views;
  for (int64_t tap = 0; tap < count; ++tap) {
    int64_t rest = tap;
    for (size_t i = window.axes.size(); i-- > 0; rest /= window.axes[i].taps) {
      offsets[kFirstSpatialAxis + i] = builder.getIndexAttr(rest % window.axes[i].taps * window.axes[i].dilation);
      strides[kFirstSpatialAxis + i] = builder.getIndexAttr(window.axes[i].stride);
    }
    views.push_back(mlir::tensor::ExtractSliceOp::create(builder, op->getLoc(), source, offsets, sizes, strides));
  }
  return views;
}

// For a plugin that has kc.pad and element-wise ops. An average divides by the same sum over ones.
llvm::SmallVector<Value> PoolOp::decompose(mlir::OpBuilder& builder) {
  Pieces pieces(builder, *this);
  const bool is_max = getKind() == PoolKind::kMax;
  const auto folded = [&](Value tensor, double fill) {
    Value total;
    for (const Value tap : views_of_taps(builder, *this, tensor, fill)) {
      total = !total   ? tap
              : is_max ? pieces.make<arith::MaximumFOp>(total, tap)
                       : pieces.make<arith::AddFOp>(total, tap);
    }
    return total;
  };
  const bool is_average = getKind() == PoolKind::kAverage;
  // Its windows would meet two kinds of padding, of which only one counts.
  if (is_average && getCountPadding() && getCeilMode()) return {};
  const Value x = pieces.converted(getX(), working_float(getX()));
  Value total = folded(x, is_max ? -std::numeric_limits<double>::infinity() : 0);
  if (!total) return {};
  if (is_average) {
    const Value count = folded(pieces.filled(1, x), getCountPadding() ? 1 : 0);
    total = pieces.make<arith::DivFOp>(total, pieces.make<arith::MaximumFOp>(count, pieces.filled(1, count)));
  }
  return {pieces.converted(total, getType().getElementType())};
}

}  // namespace kernelc::ir
