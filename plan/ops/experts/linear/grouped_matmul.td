include "plan/ops/linear/matmul.td"

def GroupedMatmul : PlanOp<"grouped_matmul"> {
  let summary = "A `matmul` in which each group of a's rows has its own matrix of b";
  let description = "`epilogue` ranges over [1, m, n]. If the op is `gated`, the gate's sum is its `in f32 1`.";
  let sources = ["kc.grouped_gemm"];
  let inputs = [
    Tensor<"a", "[1, m, k]", "", MatmulOperandTypes>,
    Tensor<"b", "[groups, n, ?]", "As in `matmul`", WeightTypes>,
    Tensor<"a_scales", "[1, ?, ?]", "As in `matmul`", ScaleTypes, when = ["a_block"]>,
    Tensor<"b_scales", "[groups, ?, ?]", "As in `matmul`", WeightScaleTypes, when = ["b_block"]>,
    Tensor<"b_tensor_scales", "[groups, 1, 1]", "As in `matmul`", F32, when = ["tensor_scaled"]>,
    Tensor<"offsets", "[?]", "Where each group's rows start, and the last one's end", I32>,
    Tensor<"bias", "[groups, n]", "", F32Or16Bit, when = ["bias"]>,
    Tensor<"gate", "[groups, n, ?]", "Like b", WeightTypes, when = ["gated"]>,
    Tensor<"gate_scales", "[groups, ?, ?]", "Like b's", WeightScaleTypes, when = ["gated", "b_block"]>,
    Tensor<"gate_tensor_scales", "[groups, 1, 1]", "Like b's", F32, when = ["gated", "tensor_scaled"]>,
    Tensor<"gate_bias", "[groups, n]", "Like b's", F32Or16Bit, when = ["gated", "bias"]>,
    FusedOperands,
  ];
  let outputs = ScaledOutputs # [FusedOperands];
  let attributes = MatmulAttributes # [Bool<"bias", "">, Bool<"gated", "">];
}
