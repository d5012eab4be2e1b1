// Views, norms and gather, and the ops that the passes make of them and of element-wise work.
include "ir/dialect/dialect.td"

class KC_TensorOp<string mnemonic, string about, dag inputs> : KC_Op<mnemonic> {
  let summary = about;
  let arguments = inputs;
  let results = (outs AnyRankedTensor:$result);
  let hasVerifier = 1;
}

// ---- What programs write ----

def KC_BroadcastOp : KC_TensorOp<"broadcast", "x in the shape of another tensor, by NumPy's rule",
                                 (ins AnyRankedTensor:$x, AnyRankedTensor:$like)>;

def KC_TransposeOp : KC_TensorOp<"transpose", "x with its axes in another order, by default reversed",
                                 (ins AnyRankedTensor:$x, OptionalAttr<KC_CountsAttr>:$perm)> {
  let extraClassDeclaration = [{
    // For each axis of the result, that of x.
    ::std::vector<int64_t> axes();
  }];
}

def KC_ReshapeOp : KC_TensorOp<"reshape", "The elements of x, in row-major order, in the result's shape",
                               (ins AnyRankedTensor:$x)>;

def KC_GatherOp : KC_TensorOp<"gather", "The rows of x that the indices name",
                              (ins AnyRankedTensor:$x, RankedTensorOf<[I32, I64]>:$indices)>;

def KC_SoftmaxOp : KC_TensorOp<"softmax", "Softmax along the last axis, or over each sparse row", (ins AnyType:$x)> {
  let results = (outs AnyType:$result);
}

defvar KC_Eps = DefaultValuedOptionalAttr<KC_RealAttr, "1e-5">;

def KC_LayerNormOp : KC_TensorOp<"layer_norm", "Gives each row a mean of 0 and a variance of 1, then scales and shifts",
    (ins AnyRankedTensor:$x, AnyRankedTensor:$gamma, AnyRankedTensor:$beta, KC_Eps:$eps)>;

def KC_RmsNormOp : KC_TensorOp<"rms_norm", "Gives each row a mean square of 1, then scales",
                               (ins AnyRankedTensor:$x, AnyRankedTensor:$gamma, KC_Eps:$eps)>;

// ---- What passes write ----
// These have an index operand for each `?` of their result. So none waits for a tensor only to learn its shape.

def KC_BroadcastToOp : KC_TensorOp<"broadcast_to", "A kc.broadcast to given sizes",
                                   (ins AnyRankedTensor:$x, Variadic<Index>:$sizes)>;

def KC_ReshapeToOp : KC_TensorOp<"reshape_to", "A kc.reshape to given sizes",
                                 (ins AnyRankedTensor:$x, Variadic<Index>:$sizes)>;

def KC_ElementwiseOp : KC_FusedOp<"elementwise", (ins StrAttr:$formula)> {
  let summary = "Evaluates a formula at each place";
}

def KC_NormalizeOp : KC_FusedOp<"normalize",
    !con((ins StrAttr:$kind, F64Attr:$eps, StrAttr:$prologue, StrAttr:$epilogue), KC_Tail)> {
  let summary = "Normalises each row of what its prologue yields, and hands the result to its epilogue";
}

def KC_RequireOp : Op<KC_Dialect, "require", [KC_CheckedAttributes]> {
  let summary = "Refuses the call unless two sizes are related as asked";
  let arguments = (ins Index:$left, Index:$right, StrAttr:$relation, StrAttr:$message);
  let assemblyFormat = "$left $relation $right `else` $message attr-dict";
  let hasVerifier = 1;
}
