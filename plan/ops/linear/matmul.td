#ifndef KERNELC_MATMUL_TD
#define KERNELC_MATMUL_TD

include "plan/ops/scaled_output.td"

defvar MatmulOperandTypes = F32Or16Bit # Fp8;
defvar WeightTypes = MatmulOperandTypes # ["ui8", "i8"];
defvar WeightScaleTypes = ScaleTypes # ["f8E4M3FN", "ui8", "i8"];

def TensorScaled : Bool<"tensor_scaled", "Whether b has a scale for each matrix too", default = "0", since = 1>;

defvar MatmulAttributes = [
  Ints<"a_block", "The rows and the k of a block of a that shares a scale, with 0 for all", min = 0, max = 0x7fffffff,
       optional = true>,
  Ints<"b_block", "The same for b", min = 0, max = 0x7fffffff, optional = true>,
  TensorScaled,
  Expr<"epilogue", "It is handed each sum, as f32">,
] # ScaledOutputAttributes;

def Matmul : PlanOp<"matmul"> {
  let summary = "a·bᵀ for operands narrower than f64, summed in f32";
  let description = [{
    `epilogue` ranges over [batch, m, n]. The operands are scaled in one of these ways:

    | Operands | Types | Blocks |
    |---|---|---|
    | Plain | both f32, both f16 or both bf16 | none |
    | Per tensor | both FP8, of either format; f32 scales | [0, 0] or [1, 0] each |
    | Per block | both FP8; f32 scales | [1, 128] or [128, 128] each |
    | MXFP8 | both FP8; E8M0 scales | [1, 32] |
    | Weights only | a is plain; b is FP8, with scales of f32 or E8M0 | b: any rows; a k of 0 or a multiple of 32 |
    | FP4 weights, since ABI 1.1 | a is plain; b is bytes of two E2M1 values, the first in the low half | b: [1, 32] with E8M0 scales, or [1, 16] with E4M3 ones, which may be given as bytes |

    b has k along its last axis, or as FP4 half as many bytes, rounded up.
  }];
  let sources = ["kc.gemm"];
  let inputs = [
    Tensor<"a", "[batch, m, k]", "", MatmulOperandTypes>,
    Tensor<"b", "[batch, n, ?]", "", WeightTypes>,
    Tensor<"a_scales", "[batch, ?, ?]", "One for each block of rows and of k", ScaleTypes, when = ["a_block"]>,
    Tensor<"b_scales", "[batch, ?, ?]", "Likewise", WeightScaleTypes, when = ["b_block"]>,
    Tensor<"b_tensor_scales", "[batch, 1, 1]", "Only for NVFP4", F32, when = ["tensor_scaled"]>,
    FusedOperands,
  ];
  let outputs = ScaledOutputs # [FusedOperands];
  let attributes = MatmulAttributes;
}

#endif  // KERNELC_MATMUL_TD
