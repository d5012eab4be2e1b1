include "ir/dialect/op.td"

def KC_CombineOp : KC_Op<"combine", [KC_HandledBy<"kc-experts">]> {
  let summary = "Each token's weighted sum of its rows";
  let description = [{
    The result is [tokens, features], of `f32`, `f16` or `bf16`. A token's rows are added in f32, in the order of its
    picks. A slot of -1 is passed over, whatever its weight. Any other slot that is out of range fails the call.

        %y = kc.combine %rows, %slots, %weights
            : (tensor<?x64xbf16>, tensor<?x4xi32>, tensor<?x4xf32>) -> tensor<?x64xbf16>
  }];
  let arguments = (ins Arg<AnyRankedTensor, "[rows, features] of `f32`, `f16` or `bf16`">:$rows,
                       Arg<AnyRankedTensor, "The row of each pick: [tokens, top_k] of `i32` or `i64`">:$slots,
                       Arg<AnyRankedTensor, "[tokens, top_k] of `f32`, `f16` or `bf16`">:$weights);
  let results = (outs AnyRankedTensor:$result);
  let hasVerifier = 1;
}

def KCL_FusedCombineOp : KCL_FusedOp<"fused_combine", (ins StrAttr:$epilogue)> {
  let writtenAs = "kc.combine";
  let summary = "Hands each sum of a kc.combine to its epilogue. Its own operands are those of that op";
}
