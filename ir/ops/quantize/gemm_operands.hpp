// The operands of a narrow MatrixProductOp as it finds them: plain, or quantised already.
#pragma once

#include "ir/interfaces/op_interfaces.hpp"

namespace kernelc::ir {

// An operand with K last.
struct GemmOperand {
  GemmOperand(mlir::Operation* op, int side);

  const char* role;
  // The op's operand, or the data of the kc.dequantize that it comes from.
  mlir::Value data;
  mlir::Value scales;            // null for a plain operand, and for FP8 that comes with none
  std::vector<int64_t> axes;     // of data and scales, in the operand's order
  std::vector<int64_t> block;    // in that order too; empty for a plain operand
  Scaling fp4 = Scaling::kNone;  // its format, if the data are FP4
  mlir::Value tensor_scale;      // of NVFP4, if it has one
  // Why the product can't read the operands of the kc.dequantize that it comes from, if it can't.
  const char* obstacle = "only transposes may stand between it and its kc.dequantize";

  bool is_quantized() const { return !block.empty(); }
  // "tensor", "block" or "mxfp8" if FP8 units can take it as it is, and else "none".
  Scaling recipe() const;
  // Whether a product with a plain operand can take it as it is.
  bool suits_weights() const;
  // "f32 scales in blocks of [128, 128]"
  std::string scales_text() const;
};

// The `scaling` of a product that names none. A default of FP4 is only for a b that may be weights: a matrix, or
// those of the groups, that is made of arguments by views and element-wise work, and is not a again.
Scaling default_scaling_of(mlir::Operation* product, const Defaults& defaults);

// The recipes that "auto" may give an op, besides "none". None has one scale for a whole
// tensor, which one outlier can ruin.
std::vector<std::string> recipes_open_to(mlir::Operation* op);

}  // namespace kernelc::ir
