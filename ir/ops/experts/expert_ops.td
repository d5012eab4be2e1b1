// A mixture of experts, and the ops that passes make of it.
include "ir/dialect/dialect.td"

class KC_ExpertOp<string mnemonic, string about, dag inputs, dag outputs> : KC_Op<mnemonic> {
  let summary = about;
  let arguments = inputs;
  let results = outputs;
  let hasVerifier = 1;
}

defvar KC_Any = AnyRankedTensor;

// ---- What programs write ----

def KC_RouteOp : KC_ExpertOp<"route", "Each token's best experts, and their weights",
    (ins KC_Any:$logits, Optional<KC_Any>:$bias, KC_Count:$top_k, KC_Word:$score, KC_Count:$groups,
         KC_Count:$top_groups, KC_Factor:$scale),
    (outs KC_Any:$weights, KC_Any:$experts)>;

def KC_DispatchOp : KC_ExpertOp<"dispatch", "A row of x for each pick, sorted by expert",
    (ins KC_Any:$x, KC_Any:$experts, KC_Count:$num_experts),
    (outs KC_Any:$rows, KC_Any:$offsets, KC_Any:$slots)>;

def KC_GroupedGemmOp : KC_ExpertOp<"grouped_gemm", "Each group of rows times its own matrix, plus its own bias",
    (ins KC_Any:$rows, KC_Any:$w, KC_Any:$offsets, Optional<KC_Any>:$bias, KC_Flag:$trans_b, KC_Word:$scaling),
    (outs KC_Any:$result)> {
  let extraClassDeclaration = [{
    // The axis of w along which the result's columns lie.
    int64_t column_axis() { return getTransB() ? 1 : 2; }
  }];
}

def KC_CombineOp : KC_ExpertOp<"combine", "Each token's weighted sum of its rows",
    (ins KC_Any:$rows, KC_Any:$slots, KC_Any:$weights), (outs KC_Any:$result)>;

// ---- What passes write ----

def KC_SortPicksOp : KC_Op<"sort_picks"> {
  let summary = "The offsets and the slots of a kc.dispatch. With `skips`, a pick may be -1, and is sorted last";
  let arguments = (ins KC_Any:$experts, KC_CountAttr:$num_experts, UnitAttr:$skips);
  let results = (outs KC_Any:$offsets, KC_Any:$slots);
}

def KC_ScatterOp : KC_Op<"scatter"> {
  let summary = "Copies each row of x to its slots; with `quantize`, as data and scales";
  let arguments = !con((ins KC_Any:$x, KC_Any:$slots), KC_Tail);
  let results = (outs Variadic<KC_Any>:$outputs);
}

def KC_GroupedMatmulOp : KC_FusedOp<"grouped_matmul",
    !con((ins StrAttr:$epilogue, KC_WordAttr:$scaling, OptionalAttr<KC_CountsAttr>:$a_block,
              OptionalAttr<KC_CountsAttr>:$b_block, UnitAttr:$bias, UnitAttr:$gated), KC_Tail)> {
  let summary = "Multiplies groups of [m, k] by [groups, n, k], and hands each sum to its epilogue";
  let description = [{
    Its own operands are those of a kc.matmul, the offsets, and the bias if it has one. If it is gated, a second b
    follows with its own scales and bias, and that product's sums are the epilogue's `in f32 1`.
  }];
}

def KC_FusedCombineOp : KC_FusedOp<"fused_combine", (ins StrAttr:$epilogue)> {
  let summary = "Hands each sum of a kc.combine to its epilogue";
}
