include "plan/ops/scaled_output.td"

defvar Fp4Data = ["ui8", "i8"];
defvar Fp4Scales = ["f8E8M0FNU", "f8E4M3FN"] # Fp4Data;

def Fp4Block : Int<"block", "The values that share a scale: 32 for MXFP4, or 16 for NVFP4", min = 16, max = 32>;

def QuantizeFp4 : PlanOp<"quantize_fp4", 1> {
  let summary = "Writes a tensor as FP4 data and scales";
  let description = [{
    Blocks run along the last axis, where a byte holds two values, the first in its low half. A last byte with one value
    has 0 in its high half. Scales are E8M0 for blocks of 32 and E4M3 for blocks of 16, whatever their element type.
    [`fp4.hpp`](../../numerics/narrow/fp4.hpp) is the arithmetic.
  }];
  let sources = ["kc.quantize"];
  let inputs = [Tensor<"x", "[shape...]", "", F32Or16Bit>];
  let outputs = [
    Tensor<"data", "", "", Fp4Data>,
    Tensor<"scales", "", "", Fp4Scales>,
    Tensor<"tensor_scale", "", "For NVFP4 only. It has x's rank, and one element", F32, when = ["given"]>,
  ];
  let attributes = [Fp4Block, Enum<"rounding", Rounding, "Of E8M0 scales">];
}

def DequantizeFp4 : PlanOp<"dequantize_fp4", 1> {
  let summary = "Multiplies each FP4 value by the product of its block's scale and its tensor scale";
  let description = "The operands are laid out as `quantize_fp4` writes them. It works in f32, or for an f64 result in f64.";
  let sources = ["kc.dequantize"];
  let inputs = [
    Tensor<"data", "", "", Fp4Data>,
    Tensor<"scales", "", "", Fp4Scales>,
    Tensor<"tensor_scale", "", "One for each matrix: the shape of `out`, with 1 for its last two sizes", F32, when = ["given"]>,
  ];
  let outputs = [Tensor<"out", "[shape...]", "", WideFloat>];
  let attributes = [Fp4Block];
}
