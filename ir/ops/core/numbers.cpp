// The ops that lead from numbers to tensors, and back. On the device, a number is a tensor of rank 0.
#include <fmt/format.h>
#include <mlir/Dialect/Arith/IR/Arith.h>
#include <mlir/Dialect/Tensor/IR/Tensor.h>

#include <kernelc/elements.hpp>
#include "ir/dialect/signature.hpp"
#include "ir/fusion/fused_rewriter.hpp"
#include "ir/interfaces/external_models.hpp"
#include "ir/lowering/lowering.hpp"
#include "ir/ops/core/views/broadcast.td.hpp"
#include "ir/ops/core/views/given_sizes.hpp"

namespace kernelc::ir {
namespace {

namespace tensor = mlir::tensor;
using mlir::Value;

void fill(FusedRewriter& rewriter, Value result, Value number, mlir::ValueRange sizes) {
  rewriter.replace(BroadcastToOp::create(rewriter.builder, result.getLoc(), result.getType(),
                                         rewriter.as_tensor(number), sizes));
}

struct Splat : tensor::SplatOp {
  using SplatOp::SplatOp;

  void sizes(SizeRules& rules) { shape_as_given(rules, getResult(), getDynamicSizes()); }
  void to_fused(FusedRewriter& rewriter) { fill(rewriter, getResult(), getInput(), getDynamicSizes()); }
};

// It gives zeros, so that no result shows what the workspace held.
struct Empty : tensor::EmptyOp {
  using EmptyOp::EmptyOp;

  void sizes(SizeRules& rules) { shape_as_given(rules, getResult(), getDynamicSizes()); }

  void to_fused(FusedRewriter& rewriter) {
    const std::vector<char> bytes(element_bytes(element_of(getResult())));
    const auto zero = mlir::DenseElementsAttr::getFromRawBuffer(getType().clone(llvm::ArrayRef<int64_t>()), bytes);
    rewriter.replace(BroadcastToOp::create(rewriter.builder, getLoc(), getType(),
                                           mlir::arith::ConstantOp::create(rewriter.builder, getLoc(), zero),
                                           getDynamicSizes()));
  }
};

struct FromElements : tensor::FromElementsOp {
  using FromElementsOp::FromElementsOp;

  void to_fused(FusedRewriter& rewriter) {
    if (getElements().empty()) return rewriter.fail("it must have an element or more");
    if (getElements().size() == 1) return fill(rewriter, getResult(), getElements().front(), {});
    mlir::OpBuilder& builder = rewriter.builder;
    llvm::SmallVector<Value> pieces;
    for (const Value element : getElements())
      pieces.push_back(
          rewriter.sizes.broadcast(builder, rewriter.as_tensor(element), getType().clone({1}), {whole(1)}));
    const Value row = tensor::ConcatOp::create(builder, getLoc(), 0, pieces);
    rewriter.replace(rewriter.sizes.reshape(builder, row, getType(), rewriter.sizes.of(getResult())));
  }
};

struct Extract : tensor::ExtractOp {
  using ExtractOp::ExtractOp;

  void to_fused(FusedRewriter& rewriter) {
    if (!getIndices().empty())
      return rewriter.fail("its tensor must have rank 0; take a tensor.extract_slice first");
    rewriter.set_tensor(getResult(), getTensor());
  }

  // The op survives the fusion passes only where the host needs the number.
  void lower(Lowerer& /*lowerer*/) {
    // A number that a loop or a branch carries is read by a tensor.extract that the user did not write.
    if (getLoc() == getTensor().getLoc()) throw Unsupported(fmt::format("{}: {}", place_of(getLoc()), kSizeRule));
    throw Unsupported(located(*this, kSizeRule));
  }
};

struct Dim : tensor::DimOp {
  using DimOp::DimOp;

  void to_fused(FusedRewriter& rewriter) {
    const int64_t rank = tensor_type(getSource()).getRank();
    const std::optional<int64_t> axis = getConstantIndex();
    if (!axis || *axis < 0 || *axis >= rank)
      return rewriter.fail(fmt::format("its axis must be a constant below {}", rank));
    getResult().replaceAllUsesWith(rewriter.sizes.value_of(rewriter.sizes.of(getSource())[*axis]));
  }

  void lower(Lowerer& lowerer) {
    const auto axis = static_cast<size_t>(lowerer.integer(*this, getIndex()).integer);
    lowerer.bind_integer(getResult(), lowerer.shape(getSource()).at(axis));
  }
};

const Registration<ModelLoader> kNumberModels(attach_models<Splat, Empty, FromElements, Extract, Dim>);

}  // namespace
}  // namespace kernelc::ir
