// Rewrites a kc.attention into a kcl.fused_attention, with the quantisers of its recipe, or on an FP8 cache.
#include <mlir/Dialect/Arith/IR/Arith.h>
#include <mlir/Dialect/Tensor/IR/Tensor.h>

#include "ir/dialect/signature.hpp"
#include "ir/interfaces/cost_text.hpp"
#include "ir/ops/attention/optional_operands.hpp"
#include "ir/ops/attention/quantize/fp8_cache.hpp"
#include "ir/ops/attention/scores_formula.hpp"
#include "ir/ops/core/control/select.td.hpp"
#include "ir/ops/quantize/quantize.hpp"
#include "ir/ops/quantize/scaling.hpp"

namespace kernelc::ir {
namespace {

using mlir::LogicalResult;
using mlir::Value;

// A cache is widened again for every few rows of queries. With more rows than this to a key head, it is cheaper to
// expand it once.
constexpr int64_t kMostRowsInPlace = 128;

// How many of each sequence's queries are not padding, or null if none is.
Value real_queries(ScalingRewriter& rewriter, bool is_causal, Value lengths, Value query_lengths) {
  if (!is_causal || !lengths) return query_lengths;
  if (!query_lengths) return lengths;
  return rewriter.create<mlir::arith::MinSIOp>(
      lengths, rewriter.create<mlir::tensor::CastOp>(lengths.getType(), query_lengths));
}

class AttentionScaler {
 public:
  AttentionScaler(ScalingRewriter& rewriter, FusedAttentionOp op) : rewriter_(rewriter), op_(op) {}

  Value scale() {
    const std::optional<Fp8Cache> cache = fp8_cache_of(rewriter_, op_);
    if (!cache) return by_recipe(op_.getK(), op_.getV());
    const int64_t heads = op_.getQ().getType().getDimSize(1);
    const int64_t queries = op_.getQ().getType().getDimSize(2);
    const int64_t key_heads = op_.getK().getType().getDimSize(1);
    // Expanding pages would take those of every sequence, whether or not it is in this call.
    if (queries == 1 || operand_with(op_, "page_table")) return in_place(*cache);
    if (llvm::any_of(std::array{heads, queries, key_heads}, mlir::ShapedType::isDynamic)) return either_way(*cache);
    return heads / std::max<int64_t>(key_heads, 1) <= kMostRowsInPlace / std::max<int64_t>(queries, 1)
               ? in_place(*cache)
               : expanded(*cache);
  }

 private:
  Value fused(llvm::SmallVector<Value> operands, Scaling recipe) {
    llvm::append_range(operands, op_.getMore());
    mlir::NamedAttrList attributes(op_->getAttrDictionary());
    attributes.set("scaling", enum_attribute(op_.getContext(), recipe));
    return rewriter_.create_with<FusedAttentionOp>(op_.getType(), operands, attributes.getAttrs());
  }

  Value by_recipe(Value keys, Value values) {
    const Scaling recipe = rewriter_.recipe();
    if (!is_recipe(recipe)) return fused({op_.getQ(), keys, values}, recipe);
    const std::vector<int64_t> block = blocks_along_rows(recipe, 4);
    const std::vector<int64_t> swap = last_two_swapped(4);
    QuantizeRequest queries{op_.getQ(), recipe, block};
    // Padding may hold anything, and must not reach a scale that real queries share.
    if (block[2] == 0) queries.lengths = real_queries(rewriter_, op_.getCausal(), lengths_, query_lengths_);
    if (queries.lengths) queries.padded_axis = 2;
    const Scaled q = rewriter_.quantized(queries, "q");
    const Scaled k = rewriter_.quantized({keys, recipe, block, lengths_, 2}, "k");
    const Scaled v = rewriter_.quantized({rewriter_.transposed(values, swap), recipe, block, lengths_, 3}, "v");
    return fused({q.data, k.data, rewriter_.transposed(v.data, swap), q.scales, k.scales,
                  rewriter_.transposed(v.scales, swap)},
                 recipe);
  }

  // Reading the cache takes the time, so a recipe would only cost accuracy.
  Value in_place(const Fp8Cache& cache) {
    return fused({op_.getQ(), cache.k.data, cache.v.data, cache.k.scales, cache.v.scales}, Scaling::kNone);
  }

  // Only the part of the cache that the views show.
  Value expanded(const Fp8Cache& cache) {
    const auto widened = [&](const Scaled& x, Value like) -> Value {
      return rewriter_.create<DequantizeOp>(like.getType(), x.data, x.scales,
                                            rewriter_.builder.getI64ArrayAttr(x.block));
    };
    const Value keys = widened(cache.k, op_.getK());
    return by_recipe(keys, widened(cache.v, op_.getV()));
  }

  Value either_way(const Fp8Cache& cache) {
    using plan::constant;
    using plan::extent;
    // Expanding reads each byte, and writes two that are then read.
    constexpr double kExpandedTraffic = 5;
    const plan::Expression one_pass =
        extent(1, 0) * extent(1, 1) * extent(1, 2) * (extent(1, 3) + extent(2, 3)) / plan::spec("bandwidth");
    const plan::Expression has_few_rows =
        constant(kMostRowsInPlace) * extent(1, 1) + constant(1) - extent(0, 1) * extent(0, 2);
    auto select =
        rewriter_.create<SelectOp>(op_->getResultTypes(), mlir::ValueRange{op_.getQ(), cache.k.data, cache.v.data});
    select.getRegion().emplaceBlock();
    const auto add = [&](llvm::StringRef label, const plan::Expression& seconds, mlir::StringAttr when,
                         llvm::function_ref<Value()> make) {
      auto at_end = mlir::OpBuilder::atBlockEnd(select.getBody());
      auto alternative = AlternativeOp::create(at_end, op_.getLoc(), label, print_cost(seconds), nullptr, when);
      rewriter_.within(alternative.getRegion().emplaceBlock(), [&] { rewriter_.create<YieldOp>(make()); });
    };
    add("cache in place", one_pass, rewriter_.builder.getStringAttr(print_cost(has_few_rows)),
        [&] { return in_place(cache); });
    add("cache expanded", constant(kExpandedTraffic) * one_pass, nullptr, [&] { return expanded(cache); });
    return select.getResult(0);
  }

  ScalingRewriter& rewriter_;
  FusedAttentionOp op_;
  Value lengths_ = operand_with(op_, "lengths");
  Value query_lengths_ = operand_with(op_, "query_lengths");
};

}  // namespace

LogicalResult AttentionOp::apply_scaling(ScalingRewriter& rewriter) {
  ScoresFormula formula(*this);
  if (const std::optional<double> cap = getSoftcap()) formula.cap(*cap);
  FusedAttentionOp plain = fused_attention_of(rewriter.builder, *this, formula);
  getResult().replaceAllUsesWith(plain);
  return plain.apply_scaling(rewriter);
}

LogicalResult FusedAttentionOp::apply_scaling(ScalingRewriter& rewriter) {
  getResult().replaceAllUsesWith(AttentionScaler(rewriter, *this).scale());
  return mlir::success();
}

}  // namespace kernelc::ir
