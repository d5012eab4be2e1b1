#include "ir/ops/attention/quantize/fp8_cache.hpp"

#include <mlir/Dialect/Arith/IR/Arith.h>
#include <mlir/Dialect/Tensor/IR/Tensor.h>
#include <mlir/Dialect/Utils/IndexingUtils.h>
#include <mlir/Dialect/Utils/StaticValueUtils.h>
#include <mlir/IR/Dominance.h>

#include "ir/dialect/cpu_fallback.hpp"
#include "ir/dialect/signature.hpp"
#include "ir/ops/core/views/broadcast.td.hpp"
#include "ir/ops/core/views/reshape.td.hpp"
#include "ir/ops/core/views/transpose.td.hpp"
#include "ir/ops/quantize/quantize.td.hpp"

namespace kernelc::ir {
namespace {

using mlir::Operation;
using mlir::Value;
using mlir::tensor::CastOp;
using mlir::tensor::ExtractSliceOp;

bool is_view(Operation* op) {
  return mlir::isa_and_present<TransposeOp, ExtractSliceOp, CastOp, ReshapeOp, BroadcastOp>(op);
}

// The kc.dequantize behind a value, and the views between them, the first first.
struct Dequantized {
  explicit Dequantized(Value x) {
    Operation* op = x.getDefiningOp();
    // That is for an attention in f32, which gets a remark.
    if (mlir::isa_and_present<mlir::arith::ExtFOp>(op)) op = op->getOperand(0).getDefiningOp();
    for (; is_view(op); op = op->getOperand(0).getDefiningOp()) views.insert(views.begin(), op);
    source = mlir::dyn_cast_if_present<DequantizeOp>(op);
  }

  DequantizeOp source;
  llvm::SmallVector<Operation*> views;
};

// Whether an op between the two makes a new version of the data. It could not do that in place if the reader
// still needed the old one.
bool is_updated_between(DequantizeOp source, Operation* reader) {
  const mlir::DominanceInfo order;
  const Value data = source.getData();
  return llvm::any_of(data.getUsers(), [&](Operation* user) {
    return !is_view(user) && llvm::is_contained(user->getResultTypes(), data.getType()) &&
           order.properlyDominates(source.getOperation(), user) && order.properlyDominates(user, reader);
  });
}

// A block that is known to cover its axis counts as 0.
std::vector<int64_t> simplest_block(DequantizeOp op) {
  std::vector<int64_t> block = op.block_sizes();
  for (auto [axis, size] : llvm::enumerate(block)) {
    const int64_t extent = op.getData().getType().getDimSize(axis);
    if (op.getScales().getType().getDimSize(axis) == 1 || (extent > 0 && extent <= size)) size = 0;
  }
  return block;
}

bool has_one_scale(const Scaled& x) { return llvm::count(x.block, 0) == std::ssize(x.block); }

void slice_scales(ScalingRewriter& rewriter, ExtractSliceOp slice, Scaled& x) {
  auto offsets = slice.getMixedOffsets();
  auto sizes = slice.getMixedSizes();
  auto strides = slice.getMixedStrides();
  const llvm::SmallBitVector dropped = slice.getDroppedDims();
  std::vector<int64_t> shape;
  std::vector<int64_t> kept;
  for (const auto [axis, block] : llvm::enumerate(x.block)) {
    if (block == 0) {
      offsets[axis] = rewriter.builder.getIndexAttr(0);
      sizes[axis] = strides[axis] = rewriter.builder.getIndexAttr(1);
    }
    if (dropped[axis]) continue;
    shape.push_back(block == 0 ? 1 : slice.getStaticSize(axis));
    kept.push_back(block);
  }
  x.scales = rewriter.create<ExtractSliceOp>(tensor_type(x.scales).clone(shape), x.scales, offsets, sizes, strides);
  x.block = kept;
}

// Nothing, unless all values of a row end up with one scale. What was made by then is left unused.
std::optional<Scaled> through_views(ScalingRewriter& rewriter, Dequantized given) {
  Scaled x{given.source.getData(), given.source.getScales(), simplest_block(given.source)};
  if (std::ranges::max(x.block) > 1) return std::nullopt;
  const bool is_whole = has_one_scale(x);
  for (Operation* view : given.views) {
    Operation* copy = rewriter.builder.clone(*view);
    copy->setOperand(0, x.data);
    copy->getResult(0).setType(tensor_type(view->getResult(0)).clone(tensor_type(x.data).getElementType()));
    x.data = copy->getResult(0);
    if (is_whole || mlir::isa<CastOp>(view)) continue;
    if (auto transpose = mlir::dyn_cast<TransposeOp>(view)) {
      x.scales = rewriter.transposed(x.scales, transpose.axes());
      const auto block = mlir::applyPermutation(llvm::ArrayRef(x.block), transpose.axes());
      x.block.assign(block.begin(), block.end());
    } else if (auto slice = mlir::dyn_cast<ExtractSliceOp>(view)) {
      slice_scales(rewriter, slice, x);
    } else {
      return std::nullopt;
    }
  }
  if (is_whole && x.block.size() != 4)
    return Scaled{x.data, rewriter.reshaped(x.scales, {1, 1, 1, 1}), {0, 0, 0, 0}};
  return x.block.back() == 0 ? std::optional(x) : std::nullopt;
}

}  // namespace

std::optional<Fp8Cache> fp8_cache_of(ScalingRewriter& rewriter, FusedAttentionOp op) {
  Dequantized k(op.getK());
  Dequantized v(op.getV());
  if (!k.source || !v.source || target_of(op, rewriter.target).opset < 1 || !run_on_one_plugin(op, k.source) ||
      !run_on_one_plugin(op, v.source))
    return std::nullopt;
  const auto expanded_since = [&](llvm::StringRef reason) {
    mlir::emitRemark(op.getLoc()) << "kc.attention: k and v are expanded first: " << reason;
    return std::nullopt;
  };
  if (rewriter.recipe() == Scaling::kDelayed) return expanded_since("scaling = \"delayed\" keeps their histories");
  if (element_of(op.getQ()) == KC_ELEMENT_F32) return expanded_since("it works in f32, and not in f16 or bf16");
  if (element_of(k.source.getData()) != element_of(v.source.getData()))
    return expanded_since("their FP8 formats differ");
  if (element_of(k.source.getScales()) != KC_ELEMENT_F32 || element_of(v.source.getScales()) != KC_ELEMENT_F32)
    return expanded_since("their scales are not f32");
  if (is_updated_between(k.source, op) || is_updated_between(v.source, op))
    return expanded_since("their data is updated between the kc.dequantize and the attention");
  const std::optional<Scaled> keys = through_views(rewriter, k);
  const std::optional<Scaled> values = through_views(rewriter, v);
  if (keys && values) return Fp8Cache{*keys, *values};
  return expanded_since(
      "a scale must serve one sequence, head and token or all of them, and only a single scale may pass a "
      "reshape or a broadcast");
}

}  // namespace kernelc::ir
