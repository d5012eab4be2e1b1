include "ir/ops/sparse/traits.td"

def KC_SddmmOp : KC_Op<"sddmm", [KC_Lower, KC_Widen, KC_ReadsFormat]> {
  let summary = "scale * q_i . k_j at each entry (i, j) of a pattern";
  let description = [{
    The result is a sparse matrix with that pattern, and a value for each head if q has heads. It may be `f64`, `f32`,
    `f16` or `bf16`. Sums are in f64 if the operands or the result are f64, and else in f32.

        %scores = kc.sddmm %graph, %q, %k {scale = 0.25}
            : (!kc.sparse<?x?xi1>, tensor<?x4x16xf16>, tensor<?x4x16xf16>) -> !kc.sparse<?x?x4xf32>
  }];
  let arguments = (ins Arg<KC_Sparse, "Any sparse matrix. Its values are not read">:$pattern,
                       Arg<AnyRankedTensor, "[rows, d] or [rows, heads, d], of `f64`, `f32`, `f16` or `bf16`">:$q,
                       Arg<AnyRankedTensor, "The same, with a row for each column">:$k,
                       Arg<KC_Multiplier, "Multiplies each sum">:$scale);
  let results = (outs Res<KC_Sparse, "", [KC_Element<"q">]>:$result);
  let hasVerifier = 1;
}

def KCL_ScoresShapeOp : KCL_Op<"scores_shape", [KC_Sizes, KC_CheckedSizes, KC_Lower]> {
  let writtenAs = "kc.sddmm";
  let summary = "Stands for fused scores where only their shape is read";
  let arguments = (ins KC_Sparse:$pattern, AnyRankedTensor:$q, AnyRankedTensor:$k);
  let results = (outs KC_Sparse:$result);
  let hasVerifier = 1;
}
