#include "ir/ops/quantize/quantize.hpp"

#include <fmt/ranges.h>

#include "ir/interfaces/fused_op.hpp"
#include "ir/lowering/lowering.hpp"
#include "ir/ops/quantize/cost.hpp"
#include "ir/ops/quantize/scaling.hpp"
#include "ir/transforms/defaults.hpp"
#include "numerics/narrow/block_scales.hpp"

namespace kernelc::ir {
namespace {

using mlir::LogicalResult;
using mlir::Operation;
using mlir::RankedTensorType;
using mlir::success;
using mlir::Value;

bool is_mx(Value scales) { return !tensor_type(scales).getElementType().isF32(); }

std::string block_text(llvm::ArrayRef<int64_t> block) { return fmt::format("[{}]", fmt::join(block, ", ")); }

LogicalResult verify_same_rank(Operation* op, const char* role) {
  const RankedTensorType given = tensor_type(op->getOperand(0));
  const RankedTensorType result = tensor_type(op->getResult(0));
  if (given.getRank() == result.getRank()) return success();
  return error_at(op) << "ranks differ: " << role << " is " << given << " and the result is " << result;
}

// One scale for a whole tensor may have rank 0.
LogicalResult verify_block(Operation* op, Value data, Value scales, const std::vector<int64_t>& block) {
  const int64_t rank = tensor_type(data).getRank();
  if (std::ssize(block) != rank)
    return error_at(op) << "block must have a size for each axis of " << data.getType() << ", not "
                        << block_text(block);
  const bool is_whole = llvm::count(block, 0) == rank;
  const int64_t scales_rank = tensor_type(scales).getRank();
  if (scales_rank == rank || (is_whole && scales_rank == 0)) return success();
  return error_at(op) << "with blocks of " << block_text(block)
                      << ", the scales must have the data's rank: data is " << data.getType() << " and scales is "
                      << scales.getType();
}

LogicalResult verify_recipe(QuantizeOp op, Scaling recipe) {
  const std::string written = '"' + to_string(recipe) + '"';
  const bool is_mx_recipe = recipe == Scaling::kMxfp8;
  if (!is_recipe(recipe)) return error_at(op) << "scaling must be " << listed(kRecipes) << ", not " << written;
  if (is_mx(op.getScales()) != is_mx_recipe) {
    return error_at(op) << "scaling = " << written << " gives scales of " << (is_mx_recipe ? "f8E8M0FNU" : "f32")
                        << ", but they are declared as " << op.getScales().getType();
  }
  if (op.getRoundingAttr() && !is_mx_recipe)
    return error_at(op) << "rounding applies only to scaling = \"mxfp8\", not " << written;
  const std::vector<int64_t> rows = blocks_along_rows(recipe, op.getX().getType().getRank());
  std::vector<int64_t> squares = rows;
  if (recipe == Scaling::kBlock && rows.size() > 1) squares.end()[-2] = numerics::kScaleBlock;
  if (op.block_sizes() == rows || op.block_sizes() == squares) return success();
  return error_at(op) << "scaling = " << written << " has blocks of " << block_text(rows)
                      << (rows == squares ? "" : " or " + block_text(squares)) << ", not "
                      << block_text(op.block_sizes());
}

std::string scales_fault(int64_t axis, llvm::ArrayRef<int64_t> block) {
  return fmt::format("along axis {}, blocks of {} need {{left}} scales, not {{right}}", axis, block_text(block));
}

}  // namespace

std::vector<int64_t> blocks_along_rows(Scaling recipe, int64_t rank) {
  const bool is_whole = recipe == Scaling::kTensor || recipe == Scaling::kDelayed;
  std::vector<int64_t> block(rank, is_whole ? 0 : 1);
  if (!is_whole) block.back() = recipe == Scaling::kBlock ? numerics::kScaleBlock : numerics::kMxBlock;
  return block;
}

// ---- kc.quantize ----

std::vector<int64_t> QuantizeOp::block_sizes() {
  return getBlock().value_or(blocks_along_rows(getScaling().value(), getX().getType().getRank()));
}

// Without a scaling, it is verified again when it has the default.
LogicalResult QuantizeOp::verify() {
  if (failed(verify_same_rank(*this, "x"))) return mlir::failure();
  const std::optional<Scaling> recipe = getScaling();
  return success(!recipe || (succeeded(verify_recipe(*this, *recipe)) &&
                             succeeded(verify_block(*this, getData(), getScales(), block_sizes()))));
}

void QuantizeOp::sizes(SizeRules& rules) {
  const Shape x = rules.of(getX());
  rules.result(getData(), x);
  if (!getScaling()) return;
  const std::vector<int64_t> block = block_sizes();
  const Shape blocks = getScales().getType().getRank() == 0 ? Shape{} : blocks_in(x, block);
  for (int64_t axis = 0; axis < std::ssize(blocks); ++axis)
    rules.equal_to_declared({blocks[axis], "x", getX()}, "scales", getScales(), axis, scales_fault(axis, block));
  rules.result(getScales(), blocks);
}

// Only one recipe has scales that are not f32.
LogicalResult QuantizeOp::apply_defaults(const Defaults& defaults) {
  if (getScaling()) return success();
  const Scaling recipe = is_mx(getScales()) ? Scaling::kMxfp8 : scaling_or_default(*this, defaults);
  if (!is_recipe(recipe)) return error_at(*this) << "it needs a scaling: " << listed(kRecipes);
  setScalingAttr(enum_attribute(getContext(), recipe));
  return success(succeeded(verify()) && succeeded(verify_size_rules(*this)));
}

plan::Attributes QuantizeOp::describe() {
  plan::Attributes attributes = declared_attributes(*this);
  attributes["block"] = block_sizes();
  return attributes;
}

LogicalResult QuantizeOp::apply_scaling(ScalingRewriter& rewriter) {
  const std::vector<int64_t> block = block_sizes();
  RankedTensorType scales = getScales().getType();
  const bool is_number = scales.getRank() == 0;
  const std::array<mlir::Type, 2> types{getData().getType(),
                                        is_number ? scales.clone(std::vector<int64_t>(block.size(), 1)) : scales};
  const Scaled made = rewriter.quantize_as({getX(), rewriter.recipe(), block}, types, getRounding(), "x");
  getData().replaceAllUsesWith(made.data);
  getScales().replaceAllUsesWith(is_number ? rewriter.reshaped(made.scales, {}) : made.scales);
  return success();
}

// ---- kc.dequantize ----

std::vector<int64_t> DequantizeOp::block_sizes() {
  const Scaling recipe = getScales().getType().getRank() == 0 ? Scaling::kTensor : Scaling::kMxfp8;
  return getBlock().value_or(blocks_along_rows(recipe, getData().getType().getRank()));
}

LogicalResult DequantizeOp::verify() {
  if (!getBlock() && !is_mx(getScales()) && getScales().getType().getRank() > 0)
    return error_at(*this) << "it needs a block, such as [128, 128], to say what each scale applies to";
  return success(succeeded(verify_same_rank(*this, "data")) &&
                 succeeded(verify_block(*this, getData(), getScales(), block_sizes())));
}

void DequantizeOp::sizes(SizeRules& rules) {
  const Shape data = rules.of(getData());
  rules.result(getResult(), data);
  const std::vector<int64_t> block = block_sizes();
  const Shape blocks = blocks_in(data, block);
  for (int64_t axis = 0; axis < getScales().getType().getRank(); ++axis)
    rules.equal({blocks[axis], "data", getData()}, rules.of("scales", getScales(), axis),
                scales_fault(axis, block));
}

plan::Attributes DequantizeOp::describe() { return {{"block", block_sizes()}}; }

// The op stays, for users that can't read FP8 data and scales directly.
LogicalResult DequantizeOp::apply_scaling(ScalingRewriter& rewriter) {
  const std::vector<int64_t> block = block_sizes();
  setBlockAttr(rewriter.builder.getI64ArrayAttr(block));
  if (getScales().getType().getRank() == 0)
    getScalesMutable().assign(rewriter.reshaped(getScales(), std::vector<int64_t>(block.size(), 1)));
  return success();
}

void DequantizeOp::lower(Lowerer& lowerer) {
  lowerer.builder.launch(kDequantize, describe(), launch_of(lowerer, *this));
}

}  // namespace kernelc::ir
