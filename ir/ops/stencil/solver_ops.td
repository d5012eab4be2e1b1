// Stencils and reductions, and the ops that passes make of them and of thin products.
include "ir/dialect/dialect.td"

class KC_SolverOp<string mnemonic, string about, dag inputs> : KC_Op<mnemonic> {
  let summary = about;
  let arguments = inputs;
  let results = (outs AnyRankedTensor:$result);
  let hasVerifier = 1;
}

// ---- What programs write ----

def KC_StencilOp : KC_SolverOp<"stencil", "The sum of weights[p] * u[x + offsets[p]] at each point x",
    (ins AnyRankedTensor:$u, OptionalAttr<AnyAttr>:$offsets, OptionalAttr<AnyAttr>:$weights, KC_Word:$boundary,
         KC_Word:$fp64)>;

def KC_ReduceOp : KC_SolverOp<"reduce", "The sum, the extreme or the 2-norm of x along some axes",
    (ins AnyRankedTensor:$x, KC_Word:$kind, OptionalAttr<AnyAttr>:$axes, KC_Word:$accuracy)> {
  let extraClassDeclaration = [{
    // In rising order.
    ::std::vector<int64_t> reduced_axes();
  }];
}

def KC_DotOp : KC_SolverOp<"dot", "The sum of the products of the elements of x and y",
                           (ins AnyRankedTensor:$x, AnyRankedTensor:$y, KC_Word:$accuracy)>;

// ---- What passes write ----

def KC_FusedStencilOp : KC_FusedOp<"fused_stencil",
    (ins StrAttr:$epilogue, AnyAttr:$offsets, AnyAttr:$weights, KC_WordAttr:$boundary, KC_Methods:$methods)> {
  let summary = "Hands each point of a kc.stencil to its epilogue";
}

def KC_ThinProductOp : KC_FusedOp<"thin_product",
    (ins StrAttr:$epilogue, KC_Factor:$alpha, KC_Factor:$beta, KC_Methods:$methods)> {
  let summary = "Hands each entry of an f64 product with few rows or columns to its epilogue";
  let description = [{
    Its own operands are [m, k] and [n, k], or batches of them, and c unless beta is 0.
  }];
}

def KC_FusedReduceOp : KC_FusedOp<"fused_reduce",
    (ins KC_WordAttr:$kind, KC_CountsAttr:$axes, KC_WordAttr:$accuracy, StrAttr:$prologue, StrAttr:$epilogue)> {
  let summary = "Reduces what its prologue yields, and hands each result to its epilogue";
  let description = [{
    Its own operands are every size of the prologue's range, and for an exact kc.dot the other factor.
  }];
}
