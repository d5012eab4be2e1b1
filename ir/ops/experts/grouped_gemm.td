include "ir/dialect/op.td"

def KC_GroupedGemmOp : KC_Op<"grouped_gemm", [KC_HandledBy<"kc-scaling">, KC_Scale, KC_MatrixProduct, KC_ApplyDefaults,
                                              KC_KeepsHistory]> {
  let summary = "Each group of rows times its own matrix, plus its own bias";
  let description = [{
    Rows `offsets[g]` up to `offsets[g + 1]` are multiplied by `w[g]`, with sums in f32. The result is [m, n], in the
    operands' type or a wider one, up to `f32`. A group may have any size, 0 included, and rows past the last offset
    give 0. Offsets that don't start at 0, that decrease, or that pass m fail the call.

        %y = kc.grouped_gemm %rows, %w, %offsets
            : (tensor<?x64xbf16>, tensor<32x64x128xbf16>, tensor<33xi32>) -> tensor<?x128xbf16>
  }];
  let arguments = (ins
    Arg<AnyRankedTensor, "[m, k] of `f32`, `f16`, `bf16` or FP8">:$rows,
    Arg<AnyRankedTensor, "[groups, k, n] of the same type, though the two FP8 formats mix">:$w,
    Arg<AnyRankedTensor, "Where each group's rows start: [groups + 1] of `i32` or `i64`">:$offsets,
    Arg<Optional<AnyRankedTensor>, "[groups, n] of `f32`, `f16` or `bf16`">:$bias,
    Arg<KC_Flag, "Whether w is given as [groups, n, k]">:$trans_b,
    KC_ScalingOption:$scaling);
  let results = (outs Res<AnyRankedTensor, "", [KC_Element<"f32", "rows", ["f8E4M3FN", "f8E5M2"]>]>:$result);
  let hasVerifier = 1;
  let extraClassDeclaration = [{
    // The axis of w along which the result's columns lie.
    int64_t column_axis() { return getTransB() ? 1 : 2; }
  }];
}

def KCL_GroupedMatmulOp : KCL_FusedOp<"grouped_matmul",
    !con((ins StrAttr:$epilogue, KC_Scaling:$scaling, OptionalAttr<KC_Block>:$a_block, OptionalAttr<KC_Block>:$b_block,
              UnitAttr:$tensor_scaled, UnitAttr:$bias, UnitAttr:$gated), KC_ScaledOutput),
    [KC_ReadsScaledOperands]> {
  let writtenAs = "kc.grouped_gemm";
  let summary = "Multiplies groups of [m, k] by [groups, n, k], and hands each sum to its epilogue";
  let description = [{
    Its own operands are a, b, the scales of those that have any, b's tensor scales if it has any, the offsets, and the bias if it has one. If it is gated, a second b
    follows with its own scales and bias, and that product's sums are the epilogue's `in f32 1`.
  }];
}
