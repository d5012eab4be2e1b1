// Registers and verifies the ops of solver_ops.td.
#include "ir/ops/stencil/solver_ops.hpp"

#include <mlir/IR/TypeUtilities.h>

#include <cmath>

#include "ir/dialect/enums.hpp"
#include "ir/interfaces/fused_op.hpp"

#define GET_OP_CLASSES
#include "ir/solver_ops_defs.inc"

namespace kernelc::ir {
namespace {

using mlir::LogicalResult;
using mlir::Operation;
using mlir::success;

constexpr size_t kMostPoints = 1024;
constexpr std::array<std::string_view, 3> kBoundaryWords{"zero", "periodic", "keep"};
constexpr std::array<std::string_view, 4> kKindWords{"sum", "max", "min", "norm2"};

LogicalResult verify_word(Operation* op, llvm::StringRef name, std::span<const std::string_view> words) {
  const mlir::Attribute word = op->getAttr(name);
  if (!word || (mlir::isa<mlir::StringAttr>(word) && is_one_of(word_of(word), words))) return success();
  return error_at(op) << name << " must be " << listed(words) << ", not " << word;
}

// `contract` is the attribute that only f64 takes.
LogicalResult verify_elements(Operation* op, const char* role, bool takes_16_bits, llvm::StringRef contract) {
  const mlir::Type given = tensor_type(op->getOperand(0)).getElementType();
  const mlir::Type result = tensor_type(op->getResult(0)).getElementType();
  if (!given.isF64() && !given.isF32() && !(takes_16_bits && (given.isF16() || given.isBF16()))) {
    return error_at(op) << role << " must hold " << (takes_16_bits ? "f64, f32, f16 or bf16" : "f64 or f32")
                        << ", not " << given;
  }
  const bool is_wider =
      (result.isF64() || result.isF32()) && result.getIntOrFloatBitWidth() > given.getIntOrFloatBitWidth();
  if (result != given && !is_wider)
    return error_at(op) << "the result's element type must be " << given << " or wider, not " << result;
  if (!given.isF64() && op->getAttr(contract))
    return error_at(op) << contract << " applies only to f64 operands, not " << given;
  return success();
}

LogicalResult verify_points(StencilOp op) {
  const auto offsets = mlir::dyn_cast_if_present<mlir::ArrayAttr>(op.getOffsetsAttr());
  const auto weights = mlir::dyn_cast_if_present<mlir::ArrayAttr>(op.getWeightsAttr());
  if (!offsets || !weights)
    return error_at(op)
           << "it needs lists of offsets and weights, as in offsets = [[0], [1]], weights = [-1.0, 1.0]";
  if (offsets.size() != weights.size())
    return error_at(op) << "it has " << offsets.size() << " offsets, but " << weights.size() << " weights";
  if (offsets.empty() || offsets.size() > kMostPoints)
    return error_at(op) << "it must have from 1 to " << kMostPoints << " offsets, not " << offsets.size();
  const mlir::RankedTensorType u = op.getU().getType();
  for (const auto [index, offset, weight] : llvm::enumerate(offsets, weights)) {
    if (!is_counts(offset, -INT32_MAX, INT32_MAX) || std::ssize(counts_of(offset)) != u.getRank()) {
      return error_at(op) << "offset " << index << " is " << offset << ", but must be a list of " << u.getRank()
                          << " whole numbers, one for each axis of " << u;
    }
    if (!is_real(weight) || (u.getElementType().isF32() && std::isinf(static_cast<float>(real_of(weight)))))
      return error_at(op) << "weight " << index << " must be a finite " << u.getElementType() << ", not " << weight;
  }
  return success();
}

LogicalResult verify_axes(ReduceOp op) {
  const mlir::RankedTensorType x = op.getX().getType();
  const mlir::Attribute axes = op.getAxesAttr();
  if (axes && !is_counts(axes, 0, x.getRank() - 1)) {
    return error_at(op) << "axes must be a list of axes of " << x << ", which counts its " << x.getRank()
                        << " from 0, not " << axes;
  }
  const std::vector<int64_t> sorted = op.reduced_axes();
  if (const auto twice = std::ranges::adjacent_find(sorted); twice != sorted.end())
    return error_at(op) << "axes names axis " << *twice << " twice";
  return success();
}

}  // namespace

void add_solver_ops(mlir::Dialect& dialect) {
  add_ops<StencilOp, ReduceOp, DotOp, FusedStencilOp, ThinProductOp, FusedReduceOp>(dialect);
}

std::vector<int64_t> stencil_offsets(Operation* op) {
  std::vector<int64_t> all;
  for (const mlir::Attribute offset : op->getAttrOfType<mlir::ArrayAttr>("offsets"))
    llvm::append_range(all, counts_of(offset));
  return all;
}

std::vector<double> stencil_weights(Operation* op) {
  std::vector<double> all;
  llvm::transform(op->getAttrOfType<mlir::ArrayAttr>("weights"), std::back_inserter(all), real_of);
  return all;
}

mlir::ValueRange term_sizes(FusedReduceOp op) {
  const mlir::ValueRange own = FusedValues(op).own_inputs;
  return !own.empty() && is_tensor(own.back()) ? own.drop_back() : own;
}

LogicalResult StencilOp::verify() {
  const mlir::RankedTensorType u = getU().getType();
  if (u.getRank() < 1 || u.getRank() > 3) return error_at(*this) << "u must have 1, 2 or 3 axes, not " << u;
  return success(succeeded(verify_elements(*this, "u", false, "fp64")) &&
                 succeeded(verify_word(*this, "boundary", kBoundaryWords)) && succeeded(verify_points(*this)) &&
                 succeeded(verify_result_shape(*this, u.getShape())));
}

std::vector<int64_t> ReduceOp::reduced_axes() {
  const auto all = llvm::seq(getX().getType().getRank());
  std::vector<int64_t> axes =
      getAxesAttr() ? counts_of(getAxesAttr()) : std::vector<int64_t>(all.begin(), all.end());
  std::ranges::sort(axes);
  return axes;
}

LogicalResult ReduceOp::verify() {
  if (!getKindAttr()) return error_at(*this) << "it needs a kind: " << listed(kKindWords);
  return success(succeeded(verify_word(*this, "kind", kKindWords)) &&
                 succeeded(verify_elements(*this, "x", true, "accuracy")) && succeeded(verify_axes(*this)) &&
                 succeeded(verify_result_shape(*this, without_axes(getX().getType().getShape(), reduced_axes()))));
}

LogicalResult DotOp::verify() {
  const mlir::RankedTensorType x = getX().getType();
  const mlir::RankedTensorType y = getY().getType();
  if (x.getElementType() != y.getElementType() || failed(mlir::verifyCompatibleShape(x, y)))
    return error_at(*this) << "x and y must have one shape and element type: x is " << x << " and y is " << y;
  return success(succeeded(verify_elements(*this, "x", true, "accuracy")) &&
                 succeeded(verify_result_shape(*this, {})));
}

}  // namespace kernelc::ir
