include "plan/ops/scaled_output.td"

def : Section<"Quantisation", 3> {
  let description = [{
    These take any rank from 1 up. `block` has a size for each axis, with 0 for a whole axis. `scales` has the data's
    rank, and one entry for each block. [`block_scales.hpp`](../../numerics/narrow/block_scales.hpp) is the arithmetic.
  }];
}

def Block : Ints<"block", "The size of a block that shares a scale", min = 0, max = 0x7fffffff>;

def Quantize : PlanOp<"quantize"> {
  let summary = "Writes what a fused expression yields as FP8 data and scales";
  let description = [{
    | `scaling` | `block` | Scales |
    |---|---|---|
    | `"tensor"`, `"delayed"` | all 0 | f32 |
    | `"block"` | [1, ..., 1, 128] or [1, ..., 128, 128] | f32 |
    | `"mxfp8"` | [1, ..., 1, 32] | E8M0 |

    Under `"delayed"`, the scale comes from the largest entry of `history`, or from this tensor if all are 0. The op
    then moves the entries one place on, puts this tensor's largest finite magnitude first, and adds to the counter
    `CLIPPED`.
  }];
  let sources = ["kc.quantize"];
  let inputs = [FusedOperands];
  let outputs = [
    Tensor<"data", "[shape...]", "", Fp8>,
    Tensor<"scales", "", "", ScaleTypes>,
    Tensor<"history", "[?]", "Contiguous", F32, when = ["scaling == delayed"]>,
    FusedOperands,
  ];
  let attributes = [
    Expr<"prologue", "Yields the values, which are taken as f32">,
    Enum<"scaling", Scaling, "", only = ["tensor", "delayed", "block", "mxfp8"]>,
    Block,
    Enum<"rounding", Rounding, "Of E8M0 scales">,
  ];
}

def Dequantize : PlanOp<"dequantize"> {
  let summary = "Multiplies each value by its block's scale";
  let sources = ["kc.dequantize"];
  let inputs = [Tensor<"data", "[shape...]", "", Fp8>, Tensor<"scales", "", "", ScaleTypes>];
  let outputs = [Tensor<"out", "[shape...]", "", WideFloat>];
  let attributes = [Block];
}
