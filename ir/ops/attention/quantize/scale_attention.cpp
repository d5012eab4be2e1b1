// Rewrites a kc.attention into a kcl.fused_attention, with the quantisers of its recipe.
#include <mlir/Dialect/Arith/IR/Arith.h>
#include <mlir/Dialect/Tensor/IR/Tensor.h>

#include "ir/dialect/signature.hpp"
#include "ir/ops/attention/attention.td.hpp"
#include "ir/ops/attention/optional_operands.hpp"
#include "ir/ops/quantize/quantize.hpp"
#include "ir/ops/quantize/scaling.hpp"
#include "ir/transforms/indices.hpp"

namespace kernelc::ir {
namespace {

using mlir::LogicalResult;
using mlir::RankedTensorType;
using mlir::success;
using mlir::Value;

Value sinks_as_f32(ScalingRewriter& rewriter, Value sinks) {
  RankedTensorType type = tensor_type(sinks).clone(rewriter.builder.getF32Type());
  if (element_of(sinks) == KC_ELEMENT_F64) return rewriter.create<mlir::arith::TruncFOp>(type, sinks);
  return sinks.getType() == type ? sinks : rewriter.create<mlir::arith::ExtFOp>(type, sinks);
}

// How many of each sequence's queries are not padding, or null if none is.
Value real_queries(ScalingRewriter& rewriter, bool is_causal, Value lengths, Value query_lengths) {
  if (!is_causal || !lengths) return query_lengths;
  if (!query_lengths) return lengths;
  return rewriter.create<mlir::arith::MinSIOp>(
      lengths, rewriter.create<mlir::tensor::CastOp>(lengths.getType(), query_lengths));
}

}  // namespace

LogicalResult AttentionOp::apply_scaling(ScalingRewriter& rewriter) {
  const auto lengths_named = [&](std::string_view name) {
    const Value given = operand_with(*this, name);
    return given ? as_i32(rewriter.builder, getLoc(), given) : given;
  };
  const Scaling recipe = rewriter.recipe();
  const Value sinks = operand_with(*this, "sinks");
  const Value lengths = lengths_named("lengths");
  const Value query_lengths = lengths_named("query_lengths");
  llvm::SmallVector<Value> operands{getQ(), getK(), getV()};
  if (is_recipe(recipe)) {
    const std::vector<int64_t> block = blocks_along_rows(recipe, 4);
    const std::vector<int64_t> swap = last_two_swapped(4);
    QuantizeRequest queries{getQ(), recipe, block};
    // Padding may hold anything, and must not reach a scale that real queries share.
    if (block[2] == 0) queries.lengths = real_queries(rewriter, getCausal(), lengths, query_lengths);
    if (queries.lengths) queries.padded_axis = 2;
    const Scaled q = rewriter.quantized(queries, "q");
    const Scaled k = rewriter.quantized({getK(), recipe, block, lengths, 2}, "k");
    const Scaled v = rewriter.quantized({rewriter.transposed(getV(), swap), recipe, block, lengths, 3}, "v");
    operands = {q.data,   k.data,   rewriter.transposed(v.data, swap),
                q.scales, k.scales, rewriter.transposed(v.scales, swap)};
  }
  llvm::SmallVector<llvm::StringRef> names;
  for (const auto [name, extra] : llvm::zip(
           kAttentionExtras, std::array{sinks ? sinks_as_f32(rewriter, sinks) : sinks, lengths, query_lengths})) {
    if (!extra) continue;
    operands.push_back(extra);
    names.emplace_back(name);
  }
  mlir::NamedAttrList attributes((*this)->getAttrDictionary());
  attributes.set("with", rewriter.builder.getStrArrayAttr(names));
  attributes.set("scaling", enum_attribute(getContext(), recipe));
  getResult().replaceAllUsesWith(
      rewriter.create_with<FusedAttentionOp>(getType(), operands, attributes.getAttrs()));
  return success();
}

}  // namespace kernelc::ir
