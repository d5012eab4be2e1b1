#include "ir/ops/quantize/gemm_operands.hpp"

#include <fmt/format.h>
#include <llvm/ADT/SetVector.h>
#include <mlir/Dialect/Func/IR/FuncOps.h>
#include <mlir/Dialect/Tensor/IR/Tensor.h>
#include <mlir/Dialect/Utils/IndexingUtils.h>

#include "ir/interfaces/views.hpp"
#include "ir/ops/core/views/broadcast.td.hpp"
#include "ir/ops/core/views/reshape.td.hpp"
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

// The tensors that a value is made of by views and element-wise work.
llvm::SmallVector<mlir::Value> sources_of(mlir::Value value) {
  llvm::SetVector<mlir::Value> seen;
  llvm::SmallVector<mlir::Value> sources;
  seen.insert(value);
  for (size_t i = 0; i < seen.size(); ++i) {
    mlir::Operation* op = seen[i].getDefiningOp();
    if (is_view(op) || mlir::isa_and_present<TransposeOp, ReshapeOp, BroadcastOp, BroadcastToOp>(op)) {
      seen.insert(op->getOperand(0));
    } else if (op != nullptr &&
               (op->hasTrait<mlir::OpTrait::Elementwise>() || mlir::isa<mlir::tensor::ConcatOp>(op) ||
                llvm::none_of(op->getOperands(), is_tensor)) &&
               op->getNumRegions() == 0) {
      seen.insert_range(llvm::make_filter_range(op->getOperands(), is_tensor));
    } else {
      sources.push_back(seen[i]);
    }
  }
  return sources;
}

bool may_have_weights(MatrixProductOp product) {
  const mlir::Value b = product->getOperand(1);
  if (!product.group_offsets() && tensor_type(b).getRank() > 2 && tensor_type(b).getDimSize(0) != 1) return false;
  const llvm::SmallVector<mlir::Value> of_a = sources_of(product->getOperand(0));
  const llvm::SmallVector<mlir::Value> of_b = sources_of(b);
  return !of_b.empty() && llvm::all_of(of_b, [&](mlir::Value source) {
    return mlir::isa<mlir::BlockArgument>(source) && !llvm::is_contained(of_a, source) &&
           mlir::isa<mlir::func::FuncOp>(source.getParentBlock()->getParentOp());
  });
}

// Null if the product can read FP4 data that has its axes in this order.
const char* obstacle_to_fp4(mlir::Operation* op, DequantizeOp source, const std::vector<int64_t>& axes) {
  if (axes.back() + 1 != std::ssize(axes)) return "FP4 data must have the product's terms along their last axis";
  if (source.getTensorScale() && source.getTensorScale().getType().getRank() > 2 && axes[0] != 0)
    return "a tensor scale must serve a whole matrix";
  if (tensor_type(op->getResult(0)).getElementType().isF64()) return "no product of FP4 data has an f64 result";
  return nullptr;
}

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
  obstacle = is_fp4(dequantize.fp4_format()) ? obstacle_to_fp4(op, dequantize, source_axes) : nullptr;
  if (mlir::cast<MatrixProductOp>(op).group_offsets() && side == 0 && dequantize.block_sizes()[source_axes[0]] > 1)
    obstacle = "a group may start within its blocks of rows";
  if (obstacle != nullptr) return;
  fp4 = dequantize.fp4_format();
  tensor_scale = dequantize.getTensorScale();
  data = dequantize.getData();
  scales = dequantize.getScales();
  axes = source_axes;
  block = permuted(dequantize.block_sizes(), axes);
}

Scaling GemmOperand::recipe() const {
  if (!is_quantized() || is_fp4(fp4) || !has_scales_by_matrix(*this)) return Scaling::kNone;
  const int64_t rows = block.end()[-2];
  const int64_t size_k = block.back();
  if (is_mx(*this)) return rows == 1 && size_k == numerics::kMxBlock ? Scaling::kMxfp8 : Scaling::kNone;
  if (size_k == 0 && rows <= 1) return Scaling::kTensor;
  return size_k == numerics::kScaleBlock && (rows == 1 || rows == numerics::kScaleBlock) ? Scaling::kBlock
                                                                                         : Scaling::kNone;
}

bool GemmOperand::suits_weights() const {
  return is_fp4(fp4) || (is_quantized() && has_scales_by_matrix(*this) && block.back() % numerics::kMxBlock == 0);
}

std::string GemmOperand::scales_text() const {
  if (is_fp4(fp4)) return fmt::format("the scales of \"{}\"", to_string(fp4));
  const auto count = [](int64_t size) { return size == 0 ? "all" : std::to_string(size); };
  return fmt::format("{} scales for blocks of {} by {} terms", is_mx(*this) ? "f8E8M0FNU" : "f32",
                     count(block.end()[-2]), count(block.back()));
}

Scaling default_scaling_of(mlir::Operation* product, const Defaults& defaults) {
  const Scaling scaling = enum_named<Scaling>(defaults.scaling).value();
  return is_fp4(scaling) && !may_have_weights(mlir::cast<MatrixProductOp>(product)) ? Scaling::kNone : scaling;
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
