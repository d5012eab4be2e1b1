// The ops that lead from a sparse matrix to its values and sizes, and back.
include "ir/dialect/op.td"
include "ir/ops/sparse/types.td"

def KC_ValuesOp : KC_Op<"values", [KC_TakesComplex, KC_Lower, KC_BindsResults]> {
  let summary = "A sparse matrix's values, in the order of its entries";
  let description = [{
    The result is [entries] or [entries, heads], of the matrix's element type. Nothing is copied.

        %v = kc.values %scores : (!kc.sparse<?x?x4xf32>) -> tensor<?x4xf32>
  }];
  let arguments = (ins Arg<KC_Sparse, "The sparse matrix">:$matrix);
  let results = (outs AnyRankedTensor:$result);
  let hasVerifier = 1;
}

def KC_WithValuesOp : KC_Op<"with_values", [KC_TakesComplex, KC_Lower, KC_BindsResults]> {
  let summary = "A sparse matrix's pattern, with other values";
  let description = [{
    The result has the values' element type, and their heads if they have any. Nothing is copied.

        %a = kc.with_values %graph, %v : (!kc.sparse<?x?xi1>, tensor<?xf32>) -> !kc.sparse<?x?xf32>
  }];
  let arguments = (ins Arg<KC_Sparse, "Any sparse matrix. Its values are not read">:$pattern,
                       Arg<AnyRankedTensor, "[entries] or [entries, heads], in the order of the entries">:$values);
  let results = (outs Res<KC_Sparse, "", [KC_Element<"values">]>:$result);
  let hasVerifier = 1;
}

def KCL_RowsOp : KCL_Op<"rows", [KC_Lower]> {
  let summary = "The number of a sparse matrix's rows";
  let arguments = (ins KC_Sparse:$pattern);
  let results = (outs Index:$result);
}
