#include "ir/ops/linear/gemm_operands.hpp"

#include <fmt/format.h>
#include <mlir/Dialect/Utils/IndexingUtils.h>

#include "ir/ops/core/tensor_ops.hpp"
#include "ir/ops/experts/expert_ops.hpp"
#include "ir/ops/quantize/scaled_ops.hpp"
#include "numerics/narrow/block_scales.hpp"

namespace kernelc::ir {
namespace {

std::vector<int64_t> permuted(const std::vector<int64_t>& values, const std::vector<int64_t>& axes) {
  const auto moved = mlir::applyPermutation(llvm::ArrayRef(values), axes);
  return {moved.begin(), moved.end()};
}

bool is_mx(const GemmOperand& operand) {
  return operand.scales && !tensor_type(operand.scales).getElementType().isF32();
}

// Each matrix of a batch has its own scales, or all have the same.
bool has_scales_by_matrix(const GemmOperand& operand) { return operand.block.size() == 2 || operand.block[0] <= 1; }

}  // namespace

std::vector<int64_t> operand_axes(mlir::Operation* op, int side) {
  if (auto grouped = mlir::dyn_cast<GroupedGemmOp>(op)) {
    if (side == 0) return {0, 1};
    return {0, grouped.column_axis(), 3 - grouped.column_axis()};
  }
  const Product product(op);
  std::vector<int64_t> axes;
  llvm::copy_if((side == 0 ? product.a : product.b).axes, std::back_inserter(axes),
                [](int axis) { return axis >= 0; });
  return axes;
}

GemmOperand::GemmOperand(mlir::Operation* op, int side)
    : role(side == 0 ? "a" : "b"), data(op->getOperand(side)), axes(operand_axes(op, side)) {
  if (tensor_type(data).getElementTypeBitWidth() == 8) {
    block.assign(axes.size(), 0);
    return;
  }
  mlir::Value source = data;
  std::vector<int64_t> source_axes = axes;
  while (auto transpose = source.getDefiningOp<TransposeOp>()) {
    source_axes = permuted(transpose.axes(), source_axes);
    source = transpose.getX();
  }
  auto dequantize = source.getDefiningOp<DequantizeOp>();
  if (!dequantize) return;
  // A group may start within a block of rows.
  if (mlir::isa<GroupedGemmOp>(op) && side == 0 && dequantize.block_sizes()[source_axes[0]] > 1) return;
  data = dequantize.getData();
  scales = dequantize.getScales();
  axes = source_axes;
  block = permuted(dequantize.block_sizes(), axes);
}

llvm::StringRef GemmOperand::recipe() const {
  if (!is_quantized() || !has_scales_by_matrix(*this)) return "";
  const int64_t rows = block.end()[-2];
  const int64_t size_k = block.back();
  if (is_mx(*this)) return rows == 1 && size_k == numerics::kMxBlock ? "mxfp8" : "";
  if (size_k == 0 && rows <= 1) return "tensor";
  return size_k == numerics::kScaleBlock && (rows == 1 || rows == numerics::kScaleBlock) ? "block" : "";
}

bool GemmOperand::suits_weights() const {
  return is_quantized() && has_scales_by_matrix(*this) && block.back() % numerics::kMxBlock == 0;
}

std::string GemmOperand::scales_text() const {
  const auto count = [](int64_t size) { return size == 0 ? "all" : std::to_string(size); };
  return fmt::format("{} scales for blocks of {} by {} terms", is_mx(*this) ? "f8E8M0FNU" : "f32",
                     count(block.end()[-2]), count(block.back()));
}

std::vector<std::string> recipes_open_to(mlir::Operation* op) {
  std::vector<std::string> recipes{"block", "mxfp8"};
  if (mlir::isa<AttentionOp>(op)) return recipes;
  const GemmOperand a(op, 0);
  const GemmOperand b(op, 1);
  if (tensor_type(op->getOperand(0)).getElementType().isF64() || (a.is_quantized() && b.is_quantized())) return {};
  const GemmOperand& given = a.is_quantized() ? a : b;
  if (given.is_quantized()) std::erase_if(recipes, [&](const std::string& name) { return name != given.recipe(); });
  return recipes;
}

}  // namespace kernelc::ir
