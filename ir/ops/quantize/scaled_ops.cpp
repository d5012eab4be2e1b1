// Registers and verifies the ops of scaled_ops.td.
#include "ir/ops/quantize/scaled_ops.hpp"

#include "ir/dialect/enums.hpp"
#include "ir/interfaces/size_rules.hpp"
#include "numerics/narrow/block_scales.hpp"

#define GET_OP_CLASSES
#include "ir/scaled_ops_defs.inc"

namespace kernelc::ir {
namespace {

using mlir::failure;
using mlir::LogicalResult;
using mlir::Operation;
using mlir::RankedTensorType;
using mlir::success;
using mlir::Value;

bool is_mx(Value scales) { return !tensor_type(scales).getElementType().isF32(); }

LogicalResult verify_with(AttentionOp op) {
  const mlir::Attribute written = op.getWithAttr();
  const auto names = written ? mlir::dyn_cast<mlir::ArrayAttr>(written) : mlir::ArrayAttr::get(op.getContext(), {});
  const auto is_extra = [&](mlir::Attribute name) {
    return mlir::isa<mlir::StringAttr>(name) && is_one_of(word_of(name), kAttentionExtras) &&
           llvm::count(names, name) == 1;
  };
  if (!names || !llvm::all_of(names, is_extra))
    return error_at(op) << "with must list " << listed(kAttentionExtras) << ", each once at most, not " << written;
  if (names.size() == op.getMore().size()) return success();
  return error_at(op) << "it has " << op.getMore().size() << " operands after q, k and v, but with names "
                      << names.size();
}

LogicalResult verify_extras(AttentionOp op) {
  if (const Value sinks = operand_with(op, "sinks")) {
    const RankedTensorType type = tensor_type(sinks);
    if (type.getRank() != 1 || !type.getElementType().isFloat() || type.getElementTypeBitWidth() < 16)
      return error_at(op) << "sinks must be a vector of f64, f32, f16 or bf16, not " << type;
  }
  for (const char* name : {"lengths", "query_lengths"}) {
    const Value lengths = operand_with(op, name);
    if (!lengths) continue;
    const RankedTensorType type = tensor_type(lengths);
    const mlir::Type element = type.getElementType();
    if (type.getRank() != 1 || !(element.isSignlessInteger(32) || element.isSignlessInteger(64)))
      return error_at(op) << name << " must be a vector of i32 or i64, not " << type;
  }
  return success();
}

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
  if (scales_rank == rank || (is_whole && scales_rank == 0)) return verify_size_rules(op);
  return error_at(op) << "with blocks of " << block_text(block)
                      << ", the scales must have the data's rank: data is " << data.getType() << " and scales is "
                      << scales.getType();
}

LogicalResult verify_recipe(QuantizeOp op, llvm::StringRef recipe) {
  if (recipe == "none" || recipe == "auto")
    return error_at(op) << "scaling must be " << listed(kRecipeWords) << ", not \"" << recipe << '"';
  if (is_mx(op.getScales()) != (recipe == "mxfp8")) {
    return error_at(op) << "scaling = \"" << recipe << "\" gives scales of "
                        << (recipe == "mxfp8" ? "f8E8M0FNU" : "f32") << ", but they are declared as "
                        << op.getScales().getType();
  }
  if (op.getRounding() && recipe != "mxfp8")
    return error_at(op) << "rounding applies only to scaling = \"mxfp8\", not \"" << recipe << '"';
  const std::vector<int64_t> rows = blocks_along_rows(recipe, op.getX().getType().getRank());
  std::vector<int64_t> squares = rows;
  if (recipe == "block" && rows.size() > 1) squares.end()[-2] = numerics::kScaleBlock;
  if (op.block_sizes() == rows || op.block_sizes() == squares) return success();
  return error_at(op) << "scaling = \"" << recipe << "\" has blocks of " << block_text(rows)
                      << (rows == squares ? "" : " or " + block_text(squares)) << ", not "
                      << block_text(op.block_sizes());
}

}  // namespace

void add_scaled_ops(mlir::Dialect& dialect) {
  add_ops<
#define GET_OP_LIST
#include "ir/scaled_ops_defs.inc"  // NOLINT(readability-duplicate-include): this expands another part of it.
      >(dialect);
}

Value operand_with(Operation* op, std::string_view name) {
  const auto names = op->getAttrOfType<mlir::ArrayAttr>("with");
  if (!names) return nullptr;
  for (const auto [each, operand] : llvm::zip(names, op->getOperands().take_back(names.size()))) {
    if (word_of(each) == llvm::StringRef(name)) return operand;
  }
  return nullptr;
}

std::vector<int64_t> blocks_along_rows(llvm::StringRef recipe, int64_t rank) {
  const bool is_whole = recipe == "tensor" || recipe == "delayed";
  std::vector<int64_t> block(rank, is_whole ? 0 : 1);
  if (!is_whole) block.back() = recipe == "block" ? numerics::kScaleBlock : numerics::kMxBlock;
  return block;
}

std::string block_text(llvm::ArrayRef<int64_t> block) { return fmt::format("[{}]", fmt::join(block, ", ")); }

LogicalResult AttentionOp::verify() {
  const mlir::Type element = getQ().getType().getElementType();
  for (const auto& [role, other] : {std::pair{"k", getK()}, std::pair{"v", getV()}}) {
    if (other.getType().getElementType() == element) continue;
    return error_at(*this) << "q and " << role << " must have one element type, not " << element << " and "
                           << other.getType().getElementType();
  }
  const mlir::Type result = getType().getElementType();
  if (result != element && !result.isF32())
    return error_at(*this) << "the result's element type must be " << element << " or wider, not " << result;
  return success(succeeded(verify_with(*this)) && succeeded(verify_extras(*this)) &&
                 succeeded(verify_size_rules(*this)));
}

std::vector<int64_t> QuantizeOp::block_sizes() {
  return getBlock().value_or(blocks_along_rows(word_of(getScalingAttr()), getX().getType().getRank()));
}

// Without a scaling, it is verified again when it has the default.
LogicalResult QuantizeOp::verify() {
  if (failed(verify_same_rank(*this, "x"))) return failure();
  const std::optional<llvm::StringRef> recipe = getScaling();
  return success(!recipe || (succeeded(verify_recipe(*this, *recipe)) &&
                             succeeded(verify_block(*this, getData(), getScales(), block_sizes()))));
}

std::vector<int64_t> DequantizeOp::block_sizes() {
  const char* recipe = getScales().getType().getRank() == 0 ? "tensor" : "mxfp8";
  return getBlock().value_or(blocks_along_rows(recipe, getData().getType().getRank()));
}

LogicalResult DequantizeOp::verify() {
  if (!getBlock() && !is_mx(getScales()) && getScales().getType().getRank() > 0)
    return error_at(*this) << "it needs a block, such as [128, 128], to say what each scale applies to";
  return success(succeeded(verify_same_rank(*this, "data")) &&
                 succeeded(verify_block(*this, getData(), getScales(), block_sizes())));
}

}  // namespace kernelc::ir
