// A convolution as a kc.gemm, for a plugin that lacks it, and so that `scaling` reaches one with a single tap:
//
//     %y = kc.conv %x, %w {scaling = "mxfp8"} : (tensor<?x64x?xf32>, tensor<32x64x1xf32>) -> tensor<?x32x?xf32>
//
// becomes
//
//     %pixels = kc.transpose %x {perm = [0, 2, 1]}
//     %sums = kc.gemm %pixels, (kc.reshape %w) {trans_b = true, scaling = "mxfp8"}
//     %y = kc.transpose %sums {perm = [0, 2, 1]}
//
// Without a recipe it stays a convolution, whose kernels read strided pixels in place.
#include <mlir/Dialect/Tensor/IR/Tensor.h>

#include "ir/ops/convolution/convolution.td.hpp"
#include "ir/ops/convolution/taps.hpp"
#include "ir/ops/core/views/reshape.td.hpp"
#include "ir/ops/linear/gemm.td.hpp"
#include "ir/transforms/decompose.hpp"
#include "ir/transforms/defaults.hpp"
#include "ir/transforms/passes.hpp"
#include "ir/transforms/pieces.hpp"

namespace kernelc::ir {
namespace {

using mlir::Value;

// The taps' channels are joined, which unfolds x if there are several.
Value as_gemm(mlir::OpBuilder& builder, ConvOp op, Scaling scaling) {
  const mlir::Location place = op.getLoc();
  const int64_t rank = op.getType().getRank();
  const bool reads_all =
      op.is_pointwise() && llvm::all_of(Window(op).axes, [](auto axis) { return axis.stride == 1; });
  llvm::SmallVector<Value> taps =
      reads_all ? llvm::SmallVector<Value>{op.getX()} : views_of_taps(builder, op, op.getX(), 0);
  if (taps.empty()) return nullptr;
  for (Value& tap : taps) tap = permuted(builder, place, tap, channels_last(rank));
  Pieces pieces(builder, op);
  const Value rows = taps.size() == 1 ? taps[0] : pieces.make<mlir::tensor::ConcatOp>(rank - 1, taps);

  mlir::RankedTensorType w = op.getW().getType();
  const Value filters = pieces.write<ReshapeOp>(w.clone({w.getDimSize(0), w.getDimSize(1) * std::ssize(taps)}),
                                                permuted(builder, place, op.getW(), channels_last(rank)));
  std::vector<int64_t> shape = tensor_type(rows).getShape().vec();
  shape.back() = w.getDimSize(0);
  llvm::SmallVector<mlir::NamedAttribute> attributes{{"trans_b", builder.getBoolAttr(true)}};
  if (w.getElementType().isF64()) {
    attributes.emplace_back("accuracy", enum_attribute(op.getContext(), Accuracy::kStandard));
  } else {
    attributes.emplace_back("scaling", enum_attribute(op.getContext(), scaling));
  }
  const Value sums = pieces.write<GemmOp>(op.getType().clone(shape), {rows, filters}, attributes);
  return permuted(builder, place, sums, channels_first(rank));
}

mlir::LogicalResult rewrite_pointwise(mlir::ModuleOp module, const PassOptions& options) {
  module.walk([&](ConvOp op) {
    const Scaling scaling = scaling_or_default(op, options.defaults);
    if (scaling == Scaling::kNone || !op.is_pointwise() || op.getX().getType().getElementType().isF64()) return;
    replace_by_pieces(
        op, [&](mlir::OpBuilder& builder) { return llvm::SmallVector<Value>{as_gemm(builder, op, scaling)}; });
  });
  return mlir::success();
}

// It comes before the products are numbered for their histories.
const Registration<PassInfo> kPointwisePass({"kc-scale-convolutions",
                                             "Rewrite each scaled convolution with one tap as a kc.gemm",
                                             Stage::kSource, 105, rewrite_pointwise});

}  // namespace

llvm::SmallVector<Value> ConvOp::decompose(mlir::OpBuilder& builder) {
  const Value result = getGroups() == 1 ? as_gemm(builder, *this, Scaling::kNone) : nullptr;
  if (!result) return {};
  return {result};
}

}  // namespace kernelc::ir
