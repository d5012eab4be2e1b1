include "ir/ops/sparse/traits.td"

defvar KC_SparseHeads = (ins
  Arg<KC_Sparse, "Which keys each query sees. Its values are not read">:$pattern,
  Arg<AnyRankedTensor, "[rows, d] or [rows, heads, d], of `f64`, `f32`, `f16` or `bf16`">:$q,
  Arg<AnyRankedTensor, "The same, with a row for each column">:$k,
  Arg<AnyRankedTensor, "The same as k, but d may differ">:$v);

defvar KC_BiasAndScale = (ins
  Arg<Optional<AnyRankedTensor>, "Is added to the scores: [entries] or [entries, heads], in the type of the sums">:$bias,
  Arg<KC_Multiplier, "Multiplies each q_i . k_j">:$scale);

def KC_SparseAttentionOp : KC_Op<"sparse_attention", [KC_Lower, KC_Widen, KC_ReadsFormat]> {
  let summary = "kc.sddmm, a bias, kc.softmax and kc.spmm in one";
  let description = [{
    The scores are never stored. Sums are in f64 if q is f64, and else in f32. A row with no entries gives zeros.

        %out = kc.sparse_attention %graph, %q, %k, %v {scale = 0.25}
            : (!kc.sparse<?x?xi1>, tensor<?x16xf32>, tensor<?x16xf32>, tensor<?x16xf32>) -> tensor<?x16xf32>
  }];
  let arguments = !con(KC_SparseHeads, KC_BiasAndScale);
  let results = (outs
    Res<AnyRankedTensor, "v's shape, with a row for each row of the pattern", [KC_Element<"q">]>:$out,
    Res<Optional<AnyRankedTensor>,
        "Each row's log-sum-exp, or minus infinity for an empty row: [rows] or [rows, heads], in the type of the sums",
        [KC_Element<"f64", "q", ["f64"]>, KC_Element<"f32">]>:$lse);
  let hasVerifier = 1;
}

def KC_SparseAttentionGradOp : KC_Op<"sparse_attention_grad", [KC_Lower, KC_ReadsFormat]> {
  let summary = "The backward pass of kc.sparse_attention";
  let description = [{
    It works the weights out again from `lse`, so nothing is saved for each entry. `lse`, the bias and its gradient are
    `f64` if q is and else `f32`. All other tensors have q's element type.

        %dq, %dk, %dv = kc.sparse_attention_grad %graph, %q, %k, %v, %out, %lse, %dout
            : (!kc.sparse<?x?xi1>, tensor<?x16xf32>, tensor<?x16xf32>, tensor<?x16xf32>, tensor<?x16xf32>,
               tensor<?xf32>, tensor<?x16xf32>) -> (tensor<?x16xf32>, tensor<?x16xf32>, tensor<?x16xf32>)
  }];
  let arguments = !con(KC_SparseHeads,
                       (ins Arg<AnyRankedTensor, "The forward op's first result">:$out,
                            Arg<AnyRankedTensor, "The forward op's second result">:$lse,
                            Arg<AnyRankedTensor, "The gradient of `out`">:$out_grad),
                       KC_BiasAndScale);
  let results = (outs Res<AnyRankedTensor, "The gradient of q", [KC_Element<"q">]>:$q_grad,
                      Res<AnyRankedTensor, "The gradient of k", [KC_Element<"q">]>:$k_grad,
                      Res<AnyRankedTensor, "The gradient of v", [KC_Element<"q">]>:$v_grad,
                      Res<Optional<AnyRankedTensor>, "The gradient of the bias, exactly if there is one",
                          [KC_Element<"f64", "q", ["f64"]>, KC_Element<"f32">]>:$bias_grad);
  let hasVerifier = 1;
}

def KCL_FusedSparseOp : KCL_Op<"fused_sparse", [KC_Sizes, KC_CheckedSizes, KC_Lower, KC_ReadsFormat]> {
  let writtenAs = "kc.sddmm and its kc.spmm";
  let summary = "kc.sddmm, a fused expression, perhaps kc.softmax, and kc.spmm in one";
  let description = [{
    `load T 0` in `scores` is the first of `loaded`. Each is like the scores' values, or has rank 0.
  }];
  let arguments = !con(KC_SparseHeads,
                       (ins Variadic<AnyRankedTensor>:$loaded, KC_Multiplier:$scale, StrAttr:$scores, BoolAttr:$softmax));
  let results = (outs AnyRankedTensor:$out);
  let hasVerifier = 1;
}
