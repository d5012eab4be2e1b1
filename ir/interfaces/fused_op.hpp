// The form that all ops with fused expressions share (KCL_FusedOp), so that one pass can fuse into any of them.
//
// - Such an op has a `formula`, a `prologue` or an `epilogue`, or the last two.
// - Its own operands and results come first. `load T 0` is the first operand after those, and `store T 0` the first
//   result after those. The last operand is loaded, and the last result stored, if any is.
// - The tensors that `load_at` reads are numbered apart, and stand between its own operands and the loaded ones.
// - The fused expressions range over the shape of the first result, which every loaded tensor has too. Only a
//   reduction has two ranges: its prologue's is that of its terms.
// - An op may have a scaled output: its own results are then FP8 data, and a scale for each block. One with a
// prologue
//   and no epilogue does nothing else. It has `scaling`, `block` and `rounding`, and no operands of its own. One
//   with an epilogue may declare KC_ScaledOutput, and has a scaled output if `scaled_output` is set.
#pragma once

#include "ir/fusion/fused_expr.hpp"
#include "ir/interfaces/op_interfaces.hpp"

namespace kernelc::ir {

inline constexpr llvm::StringLiteral kExpr = "formula";
inline constexpr llvm::StringLiteral kPrologue = "prologue";
inline constexpr llvm::StringLiteral kEpilogue = "epilogue";
inline constexpr llvm::StringLiteral kScaledOutput = "scaled_output";

inline bool is_fused(mlir::Operation* op) { return op != nullptr && op->hasTrait<HasFusedExprs>(); }
inline bool has_only_scaled_output(mlir::Operation* op) {
  return is_fused(op) && op->hasAttr(kPrologue) && !op->hasAttr(kEpilogue);
}
inline bool takes_scaled_output(mlir::Operation* op) {
  return llvm::is_contained(op->getName().getAttributeNames(), kScaledOutput);
}

// Whether its fused expressions use the coordinates of their place, by `index`, `load_at` or `check_index`.
bool is_indexed(mlir::Operation* op);
// Whether they may: it is a kcl.elementwise, or has both a prologue and an epilogue. The kernels of the other ops
// walk ranges whose axes are not the program's.
bool takes_indexed(mlir::Operation* op);

// The number of axes of the range of the op's fused expression of that name.
int64_t range_rank(mlir::Operation* op, llvm::StringRef expr);

// The operands and results of a verified op, by their roles.
struct FusedValues {
  explicit FusedValues(mlir::Operation* op);

  mlir::ValueRange own_inputs;
  mlir::ValueRange indexed;
  mlir::ValueRange loaded;
  mlir::ValueRange own_outputs;
  mlir::ValueRange stored;
};

// The same with its fused expressions, which take far longer to read.
struct FusedParts : FusedValues {
  explicit FusedParts(mlir::Operation* op);

  std::map<llvm::StringRef, FusedExpr> exprs;  // by their attributes' names
};

// The size along each axis of a scaled output's blocks, with 0 for a whole axis.
std::vector<int64_t> scaled_block(mlir::Operation* op);

// How many such blocks a shape holds along each axis.
Shape blocks_in(const Shape& shape, llvm::ArrayRef<int64_t> block);

}  // namespace kernelc::ir
