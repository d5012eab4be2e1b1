#include "ir/ops/quantize/quantize.hpp"

#include <fmt/ranges.h>

#include "ir/interfaces/fused_op.hpp"
#include "ir/lowering/lowering.hpp"
#include "ir/ops/quantize/cost.hpp"
#include "ir/ops/quantize/scaling.hpp"
#include "ir/transforms/defaults.hpp"
#include "numerics/narrow/fp4.hpp"

namespace kernelc::ir {
namespace {

using mlir::LogicalResult;
using mlir::Operation;
using mlir::RankedTensorType;
using mlir::success;
using mlir::Value;

bool is_mx(Value scales) { return !tensor_type(scales).getElementType().isF32(); }

bool holds_fp4(Value data) { return tensor_type(data).getElementType().isInteger(); }

// What the operands, or the results, of FP4 are if nothing else says.
Scaling fp4_format_of(Value scales, bool hints_at_nvfp4) {
  const mlir::Type type = tensor_type(scales).getElementType();
  return mlir::isa<mlir::Float8E4M3FNType>(type) || (type.isInteger() && hints_at_nvfp4) ? Scaling::kNvfp4
                                                                                         : Scaling::kMxfp4;
}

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

LogicalResult verify_fp8_scales(Operation* op, Value scales, Value tensor_scale) {
  if (!mlir::isa<mlir::Float32Type, mlir::Float8E8M0FNUType>(tensor_type(scales).getElementType()))
    return error_at(op) << "the scales of FP8 data must be f32 or f8E8M0FNU, not " << scales.getType();
  if (tensor_scale) return error_at(op) << "only NVFP4 has a tensor scale, and FP8 data has none";
  return success();
}

LogicalResult verify_fp4(Operation* op, Scaling format, Value scales, Value tensor_scale,
                         const std::vector<int64_t>& block, int64_t rank) {
  const bool is_nvfp4 = format == Scaling::kNvfp4;
  const char* name = is_nvfp4 ? "NVFP4" : "MXFP4";
  if (!is_mx(scales) || fp4_format_of(scales, is_nvfp4) != format) {
    return error_at(op) << "bytes of data are FP4, and the scales of " << name << " are "
                        << (is_nvfp4 ? "f8E4M3FN" : "f8E8M0FNU") << " or ui8, not " << scales.getType();
  }
  if (tensor_scale && !is_nvfp4) return error_at(op) << "only NVFP4 has a tensor scale, and MXFP4 has none";
  const std::vector<int64_t> rows = blocks_along_rows(format, rank);
  if (block == rows) return success();
  return error_at(op) << name << " has blocks of " << block_text(rows) << ", not " << block_text(block);
}

LogicalResult verify_recipe(QuantizeOp op, Scaling recipe) {
  const std::string written = '"' + to_string(recipe) + '"';
  const bool is_mx_recipe = recipe == Scaling::kMxfp8 || recipe == Scaling::kMxfp4;
  if (holds_fp4(op.getData()) != is_fp4(recipe)) {
    return error_at(op) << "scaling must be "
                        << (holds_fp4(op.getData()) ? R"("mxfp4" or "nvfp4")" : listed(kRecipes)) << ", not "
                        << written << ", since the data are " << op.getData().getType();
  }
  if (op.getRoundingAttr() && !is_mx_recipe)
    return error_at(op) << R"(rounding applies only to scaling = "mxfp8" or "mxfp4", not )" << written;
  if (is_fp4(recipe)) {
    if (recipe == Scaling::kNvfp4 && !op.getTensorScale())
      return error_at(op) << "scaling = " << written << " has a third result, the tensor scale, as tensor<f32>";
    return verify_fp4(op, recipe, op.getScales(), op.getTensorScale(), op.block_sizes(),
                      op.getX().getType().getRank());
  }
  if (!is_recipe(recipe)) return error_at(op) << "scaling must be " << listed(kRecipes) << ", not " << written;
  if (failed(verify_fp8_scales(op, op.getScales(), op.getTensorScale()))) return mlir::failure();
  if (is_mx(op.getScales()) != is_mx_recipe) {
    return error_at(op) << "scaling = " << written << " gives scales of " << (is_mx_recipe ? "f8E8M0FNU" : "f32")
                        << ", but they are declared as " << op.getScales().getType();
  }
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
  if (recipe == Scaling::kNvfp4) block.back() = numerics::kNvBlock;
  return block;
}

std::vector<int64_t> bytes_along_rows(int64_t rank) {
  std::vector<int64_t> block(rank, 1);
  block.back() = 2;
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
  rules.result(getData(), holds_fp4(getData()) ? blocks_in(x, bytes_along_rows(std::ssize(x))) : x);
  if (getTensorScale()) rules.result(getTensorScale(), {});
  if (!getScaling()) return;
  const std::vector<int64_t> block = block_sizes();
  const Shape blocks = getScales().getType().getRank() == 0 ? Shape{} : blocks_in(x, block);
  for (int64_t axis = 0; axis < std::ssize(blocks); ++axis)
    rules.equal_to_declared({blocks[axis], "x", getX()}, "scales", getScales(), axis, scales_fault(axis, block));
  rules.result(getScales(), blocks);
}

// Only one FP8 recipe has scales that are not f32.
LogicalResult QuantizeOp::apply_defaults(const Defaults& defaults) {
  if (getScaling()) return success();
  Scaling recipe = is_mx(getScales()) ? Scaling::kMxfp8 : scaling_or_default(*this, defaults);
  if (holds_fp4(getData())) {
    recipe = fp4_format_of(getScales(), getTensorScale() != nullptr);
  } else if (!is_recipe(recipe)) {
    return error_at(*this) << "it needs a scaling: " << listed(kRecipes);
  }
  setScalingAttr(enum_attribute(getContext(), recipe));
  return success(succeeded(verify()) && succeeded(verify_size_rules(*this)));
}

plan::Attributes QuantizeOp::describe() {
  plan::Attributes attributes = declared_attributes(*this);
  attributes["block"] = block_sizes();
  return attributes;
}

LogicalResult QuantizeOp::apply_scaling(ScalingRewriter& rewriter) {
  if (holds_fp4(getData())) {
    const Scaled made =
        rewriter.as_fp4(getX(), getScaling().value(), {getData().getType(), getScales().getType()}, getRounding());
    getData().replaceAllUsesWith(made.data);
    getScales().replaceAllUsesWith(made.scales);
    if (getTensorScale()) getTensorScale().replaceAllUsesWith(rewriter.reshaped(made.tensor_scale, {}));
    return success();
  }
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

Scaling DequantizeOp::fp4_format() {
  if (!holds_fp4(getData())) return Scaling::kNone;
  const std::vector<int64_t> block = getBlock().value_or(std::vector<int64_t>{});
  return fp4_format_of(getScales(),
                       block.empty() ? getTensorScale() != nullptr : block.back() == numerics::kNvBlock);
}

std::vector<int64_t> DequantizeOp::block_sizes() {
  const Scaling of_fp8 = getScales().getType().getRank() == 0 ? Scaling::kTensor : Scaling::kMxfp8;
  const Scaling recipe = holds_fp4(getData()) ? fp4_format() : of_fp8;
  return getBlock().value_or(blocks_along_rows(recipe, getData().getType().getRank()));
}

LogicalResult DequantizeOp::verify() {
  const int64_t rank = getData().getType().getRank();
  if (failed(holds_fp4(getData())
                 ? verify_fp4(*this, fp4_format(), getScales(), getTensorScale(), block_sizes(), rank)
                 : verify_fp8_scales(*this, getScales(), getTensorScale())))
    return mlir::failure();
  if (getTensorScale() && !llvm::is_contained({int64_t{0}, rank}, getTensorScale().getType().getRank())) {
    return error_at(*this) << "the tensor scale must have rank 0 or the data's: data is " << getData().getType()
                           << " and tensor_scale is " << getTensorScale().getType();
  }
  if (!getBlock() && !is_mx(getScales()) && getScales().getType().getRank() > 0)
    return error_at(*this) << "it needs a block, such as [128, 128], to say what each scale applies to";
  return success(succeeded(verify_same_rank(*this, "data")) &&
                 succeeded(verify_block(*this, getData(), getScales(), block_sizes())));
}

void DequantizeOp::sizes(SizeRules& rules) {
  Shape data = rules.of(getData());
  if (holds_fp4(getData())) data.back() = product(Shape{whole(2), data.back()});
  rules.result(getResult(), data);
  for (int64_t axis = 0; getTensorScale() && axis < getTensorScale().getType().getRank(); ++axis) {
    rules.equal({axis + 2 < std::ssize(data) ? data[axis] : whole(1), "data", getData()},
                rules.of("tensor_scale", getTensorScale(), axis),
                fmt::format("along axis {}, a tensor scale for each matrix needs {{left}}, not {{right}}", axis));
  }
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
  plan::Launch launch = launch_of(lowerer, *this);
  if (!holds_fp4(getData())) return lowerer.builder.launch(kDequantize, describe(), std::move(launch));
  if (getTensorScale() && getTensorScale().getType().getRank() == 0) {
    Shape matrices = lowerer.shape(getData());
    std::fill_n(matrices.rbegin(), std::min<size_t>(matrices.size(), 2), whole(1));
    const plan::ValueId one =
        lowerer.builder.view(launch.inputs.back(), std::vector<int32_t>(matrices.size(), plan::kNoAxis));
    launch.inputs.back() = lowerer.builder.broadcast(one, matrices);
  }
  lowerer.builder.launch(kDequantizeFp4, {{"block", block_sizes().back()}}, std::move(launch));
}

}  // namespace kernelc::ir
