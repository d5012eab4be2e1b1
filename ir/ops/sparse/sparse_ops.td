// The ops on sparse matrices. kc.softmax, which takes tensors too, is in tensor_ops.td.
include "ir/dialect/dialect.td"

class KC_SparseOp<string mnemonic, string about, dag inputs, dag outputs> : KC_Op<mnemonic> {
  let summary = about;
  let arguments = inputs;
  let results = outputs;
  let hasVerifier = 1;
}

// ---- What programs write ----

def KC_SddmmOp : KC_SparseOp<"sddmm", "scale * q_i . k_j at each entry of a pattern",
    (ins KC_Sparse:$pattern, AnyRankedTensor:$q, AnyRankedTensor:$k, KC_Factor:$scale), (outs KC_Sparse:$result)>;

def KC_SpmmOp : KC_SparseOp<"spmm", "A sparse matrix times a dense one",
    (ins KC_Sparse:$matrix, AnyRankedTensor:$x, KC_Word:$accuracy, KC_Word:$fp64), (outs AnyRankedTensor:$result)> {
  let extraClassDeclaration = [{
    bool is_fp64() { return getX().getType().getElementType().isF64(); }
    // Whether it has asked for more than native units give, or for others.
    bool is_emulated() { return getAccuracy() == "exact" || (getFp64() && getFp64() != "auto" && getFp64() != "native"); }
  }];
}

def KC_ValuesOp : KC_SparseOp<"values", "A sparse matrix's values, in the order of its entries",
    (ins KC_Sparse:$matrix), (outs AnyRankedTensor:$result)>;

def KC_WithValuesOp : KC_SparseOp<"with_values", "A sparse matrix's pattern, with other values",
    (ins KC_Sparse:$pattern, AnyRankedTensor:$values), (outs KC_Sparse:$result)>;

defvar KC_Heads = (ins KC_Sparse:$pattern, AnyRankedTensor:$q, AnyRankedTensor:$k, AnyRankedTensor:$v);

def KC_SparseAttentionOp : KC_SparseOp<"sparse_attention", "kc.sddmm, a bias, kc.softmax and kc.spmm in one",
    !con(KC_Heads, (ins Optional<AnyRankedTensor>:$bias, KC_Factor:$scale)),
    (outs AnyRankedTensor:$out, Optional<AnyRankedTensor>:$lse)>;

def KC_SparseAttentionGradOp : KC_SparseOp<"sparse_attention_grad", "The backward pass of kc.sparse_attention",
    !con(KC_Heads, (ins AnyRankedTensor:$out, AnyRankedTensor:$lse, AnyRankedTensor:$out_grad,
                        Optional<AnyRankedTensor>:$bias, KC_Factor:$scale)),
    (outs AnyRankedTensor:$q_grad, AnyRankedTensor:$k_grad, AnyRankedTensor:$v_grad,
          Optional<AnyRankedTensor>:$bias_grad)>;

// ---- What passes write ----

def KC_SparseSoftmaxOp : KC_SparseOp<"sparse_softmax", "A kc.softmax of a sparse matrix",
    (ins KC_Sparse:$matrix), (outs KC_Sparse:$result)>;

// `load T 0` in `scores` is the first of `loaded`. Each is like the scores' values, or has rank 0.
def KC_FusedSparseOp : KC_SparseOp<"fused_sparse", "kc.sddmm, a formula, perhaps kc.softmax, and kc.spmm in one",
    !con(KC_Heads, (ins Variadic<AnyRankedTensor>:$loaded, KC_Factor:$scale, StrAttr:$scores, BoolAttr:$softmax)),
    (outs AnyRankedTensor:$out)>;

def KC_SpmvOp : KC_FusedOp<"spmv", (ins StrAttr:$epilogue, KC_WordAttr:$accuracy, KC_Methods:$methods)> {
  let summary = "Multiplies a sparse matrix by each vector of x, and hands each sum to its epilogue";
}

def KC_RowsOp : KC_Op<"rows"> {
  let summary = "The number of a sparse matrix's rows";
  let arguments = (ins KC_Sparse:$pattern);
  let results = (outs Index:$result);
}

def KC_ScoresShapeOp : KC_SparseOp<"scores_shape", "Stands for fused scores where only their shape is read",
    (ins KC_Sparse:$pattern, AnyRankedTensor:$q, AnyRankedTensor:$k), (outs KC_Sparse:$result)>;
