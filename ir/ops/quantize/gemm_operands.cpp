#include "ir/ops/quantize/gemm_operands.hpp"

#include <fmt/format.h>
#include <mlir/Dialect/Utils/IndexingUtils.h>

#include "ir/ops/core/views/transpose.td.hpp"
#include "ir/ops/quantize/quantize.td.hpp"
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

GemmOperand::GemmOperand(mlir::Operation* op, int side)
    : role(side == 0 ? "a" : "b"),
      data(op->getOperand(side)),
      axes(mlir::cast<MatrixProductOp>(op).operand_axes(side)) {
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
  if (mlir::cast<MatrixProductOp>(op).group_offsets() && side == 0 && dequantize.block_sizes()[source_axes[0]] > 1)
    return;
  data = dequantize.getData();
  scales = dequantize.getScales();
  axes = source_axes;
  block = permuted(dequantize.block_sizes(), axes);
}

Scaling GemmOperand::recipe() const {
  if (!is_quantized() || !has_scales_by_matrix(*this)) return Scaling::kNone;
  const int64_t rows = block.end()[-2];
  const int64_t size_k = block.back();
  if (is_mx(*this)) return rows == 1 && size_k == numerics::kMxBlock ? Scaling::kMxfp8 : Scaling::kNone;
  if (size_k == 0 && rows <= 1) return Scaling::kTensor;
  return size_k == numerics::kScaleBlock && (rows == 1 || rows == numerics::kScaleBlock) ? Scaling::kBlock
                                                                                         : Scaling::kNone;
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
  if (!mlir::isa<MatrixProductOp>(op)) return recipes;
  const GemmOperand a(op, 0);
  const GemmOperand b(op, 1);
  if (tensor_type(op->getOperand(0)).getElementType().isF64() || (a.is_quantized() && b.is_quantized())) return {};
  const GemmOperand& given = a.is_quantized() ? a : b;
  if (given.is_quantized())
    std::erase_if(recipes, [&](const std::string& name) { return name != spelling(given.recipe()); });
  return recipes;
}

}  // namespace kernelc::ir
