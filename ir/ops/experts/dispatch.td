include "ir/dialect/op.td"

def KC_DispatchOp : KC_Op<"dispatch", [KC_HandledBy<"kc-experts">]> {
  let summary = "A row of x for each pick, sorted by expert";
  let description = [{
    Rows are sorted by expert, and then by token. A pick of -1 is skipped: its row lies past the last offset, and its
    slot is -1. Any other expert that is out of range fails the call.

        %rows, %offsets, %slots = kc.dispatch %x, %experts {num_experts = 32}
            : (tensor<?x64xbf16>, tensor<?x4xi32>) -> (tensor<?x64xbf16>, tensor<33xi32>, tensor<?x4xi32>)
  }];
  let arguments = (ins Arg<AnyRankedTensor, "[tokens, features] of any type">:$x,
                       Arg<AnyRankedTensor, "Each token's picks: [tokens, top_k] of `i32` or `i64`">:$experts,
                       Arg<KC_IntIn<1, 2048>, "How many experts there are">:$num_experts);
  let results = (outs Res<AnyRankedTensor, "[tokens * top_k, features] of x's type">:$rows,
                      Res<AnyRankedTensor, "Where each expert's rows start: [num_experts + 1] of `i32`",
                          [KC_Element<"i32">]>:$offsets,
                      Res<AnyRankedTensor, "The row that each pick went to: [tokens, top_k] of `i32`",
                          [KC_Element<"i32">]>:$slots);
  let hasVerifier = 1;
}

def KCL_SortPicksOp : KCL_Op<"sort_picks", [KC_Sizes, KC_Lower]> {
  let writtenAs = "kc.dispatch";
  let summary = "The offsets and the slots of a kc.dispatch. With `skips`, a pick may be -1, and is sorted last";
  let arguments = (ins AnyRankedTensor:$experts, KC_Int:$num_experts, UnitAttr:$skips);
  let results = (outs AnyRankedTensor:$offsets, AnyRankedTensor:$slots);
}

def KCL_ScatterRowsOp : KCL_Op<"scatter_rows", [KC_Sizes, KC_Lower]> {
  let writtenAs = "kc.dispatch";
  let summary = "Copies each row of x to its slots; with `scaled_output`, as data and scales";
  let arguments = !con((ins AnyRankedTensor:$x, AnyRankedTensor:$slots), KC_ScaledOutput);
  let results = (outs Variadic<AnyRankedTensor>:$outputs);
}
