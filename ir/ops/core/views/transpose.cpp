// kc.transpose, and tensor.cast, which becomes a transpose that moves no axis.
#include <mlir/Dialect/Tensor/IR/Tensor.h>

#include "ir/dialect/verifiers.hpp"
#include "ir/fusion/fused_rewriter.hpp"
#include "ir/interfaces/external_models.hpp"
#include "ir/lowering/lowering.hpp"
#include "ir/ops/core/views/transpose.td.hpp"

namespace kernelc::ir {
namespace {

struct TensorCast : mlir::tensor::CastOp {
  using CastOp::CastOp;

  void sizes(SizeRules& rules) { rules.result(getResult(), rules.of(getSource())); }

  void to_fused(FusedRewriter& rewriter) {
    const auto axes = rewriter.builder.getI64ArrayAttr(llvm::to_vector(llvm::seq(getType().getRank())));
    rewriter.replace(TransposeOp::create(rewriter.builder, getLoc(), getType(), getSource(), axes));
  }
};

const Registration<ModelLoader> kTensorCastModels(attach_models<TensorCast>);

}  // namespace

std::vector<int64_t> TransposeOp::axes() {
  if (auto written = getPerm()) return *written;
  const auto all = llvm::seq(getX().getType().getRank());
  return {all.rbegin(), all.rend()};
}

mlir::LogicalResult TransposeOp::verify() {
  const std::vector<int64_t> order = axes();
  const auto all = llvm::seq(getX().getType().getRank());
  if (!std::is_permutation(order.begin(), order.end(), all.begin(), all.end()))
    return error_at(*this) << "perm must name each axis of " << getX().getType() << " once, not " << getPermAttr();
  return verify_same_element(*this, "x", getX());
}

void TransposeOp::sizes(SizeRules& rules) {
  const Shape x = rules.of(getX());
  Shape shape;
  for (const int64_t axis : axes()) shape.push_back(x[axis]);
  rules.result(getResult(), shape);
}

mlir::OpFoldResult TransposeOp::fold(FoldAdaptor /*operands*/) {
  return llvm::is_sorted(axes()) && getX().getType() == getType() ? getX() : mlir::Value();
}

plan::Attributes TransposeOp::describe() { return {{"perm", axes()}}; }

mlir::Value TransposeOp::viewed() { return getX(); }

// It stays as it is. The rewriter has turned its size rules into checks, so fusion may move it or drop it.
void TransposeOp::to_fused(FusedRewriter& /*rewriter*/) {}

void TransposeOp::lower(Lowerer& lowerer) {
  const std::vector<int64_t> order = axes();
  const plan::ValueId view = lowerer.builder.view(lowerer.id(getX()), {order.begin(), order.end()});
  lowerer.builder.set_shape(view, lowerer.result_shape(getResult()));
  lowerer.bind(getResult(), view);
}

}  // namespace kernelc::ir
