include "plan/ops/sparse/format.td"

defvar SparseAttentionInputs = [
  Format,
  Tensor<"q", "[rows, heads, d]", "", WideFloat>,
  Tensor<"k", "[columns, heads, d]", "Of q's type", WideFloat>,
  Tensor<"v", "[columns, heads, dv]", "Of q's type", WideFloat>,
];

def SparseAttention : PlanOp<"sparse.attention"> {
  let summary = "Scores each entry of a pattern, and sums the rows of v by those scores";
  let sources = ["kc.sparse_attention"];
  let inputs = SparseAttentionInputs # [FusedOperands];
  let outputs = [
    Tensor<"out", "[rows, heads, dv]", "", WideFloat>,
    Tensor<"lse", "[rows, heads]", "Each row's log-sum-exp, in the type of the sums; minus infinity for an empty row",
           ["f64", "f32"], when = ["softmax", "given"]>,
  ];
  let attributes = [
    Real<"scale", "">,
    Expr<"scores", "It is handed scale·q·k, and yields the score in the type of the sums. It ranges over "
                   "[entries, heads], stores nothing, and has no `index`">,
    Bool<"softmax", "Whether each row's scores are normalised">,
    Int<"head_size", "d where the program fixes it, and else 0", min = 0>,
    Int<"value_size", "The same for dv", min = 0>,
  ];
}

def SparseAttentionGrad : PlanOp<"sparse.attention_grad"> {
  let summary = "The gradients of a `sparse.attention` with a softmax";
  let description = "`lse`, `bias` and `bias_grad` are in the type of the sums, and all other tensors in q's.";
  let sources = ["kc.sparse_attention_grad"];
  let inputs = SparseAttentionInputs # [
    Tensor<"out", "[rows, heads, dv]", "", WideFloat>,
    Tensor<"lse", "[rows, heads]", "", ["f64", "f32"]>,
    Tensor<"out_grad", "[rows, heads, dv]", "", WideFloat>,
    EntryValues<"bias", "What was added to the scores", when = ["given"]>,
  ];
  let outputs = [
    Tensor<"q_grad", "[rows, heads, d]", "", WideFloat>,
    Tensor<"k_grad", "[columns, heads, d]", "", WideFloat>,
    Tensor<"v_grad", "[columns, heads, dv]", "", WideFloat>,
    EntryValues<"bias_grad", "There if `bias` is", when = ["given"]>,
  ];
  let attributes = [Real<"scale", "">];
}
