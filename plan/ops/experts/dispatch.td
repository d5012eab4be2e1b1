include "plan/ops/scaled_output.td"

def : Section<"Experts", 7> {
  let description = [{
    [Mixture of experts](../guide/experts.md) has the rules. A bad offset sets `BAD_OFFSET`, and a bad expert or slot
    `BAD_INDEX`.
  }];
}

def Score : EnumType<[Case<"softmax">, Case<"sigmoid">]>;

def Slots : Tensor<"slots", "[tokens, top_k]", "The row of each pick", I32>;

def Route : PlanOp<"route"> {
  let summary = "Each token's best experts, and their weights";
  let sources = ["kc.route"];
  let inputs = [
    Tensor<"logits", "[tokens, experts]", "", F32Or16Bit>,
    Tensor<"bias", "[experts]", "", F32Or16Bit, when = ["given"]>,
  ];
  let outputs = [Tensor<"weights", "[tokens, top_k]", "", F32>, Tensor<"experts", "[tokens, top_k]", "", I32>];
  let attributes = [
    Enum<"score", Score, "">,
    Int<"top_k", "", min = 1>,
    Int<"groups", "", min = 1>,
    Int<"top_groups", "", min = 1>,
    Real<"scale", "">,
    Bool<"normalize", "Whether the picks' scores are divided by their sum", default = "1", since = 1>,
    Real<"eps", "Is added to that sum", default = "0", since = 1>,
    Int<"experts", "Their number, or 0 if it is not fixed", min = 0>,
  ];
}

def SortPicks : PlanOp<"sort_picks"> {
  let summary = "Gives each pick a row, so that the rows are sorted by expert";
  let sources = ["kc.dispatch"];
  let inputs = [Tensor<"experts", "[tokens, top_k]", "", I32>];
  let outputs = [Tensor<"offsets", "[?]", "Where each expert's rows start, and the last one's end", I32>, Slots];
  let attributes = [
    Int<"num_experts", "", min = 1>,
    Bool<"skips", "If set, an expert of -1 is no fault, and is sorted after the last offset", default = "0", since = 1>,
  ];
}

def ScatterTokens : PlanOp<"scatter"> {
  let summary = "Copies each token to the rows of its picks";
  let sources = ["kc.dispatch"];
  let inputs = [Tensor<"x", "[tokens, features]">, Slots];
  let outputs = ScaledOutputs # [Tensor<"rows", "[?, features]", "One for each pick", when = WithoutScaledOutput>];
  let attributes = ScaledOutputAttributes;
}

def Combine : PlanOp<"combine"> {
  let summary = "Each token's weighted sum of its rows";
  let description = "It passes over a slot of -1.";
  let sources = ["kc.combine"];
  let inputs = [
    Tensor<"rows", "[rows, features]", "", F32Or16Bit>,
    Slots,
    Tensor<"weights", "[tokens, top_k]", "", F32Or16Bit>,
    FusedOperands,
  ];
  let outputs = [FusedOperands];
  let attributes = [Expr<"epilogue", "It is handed each sum as f32, and ranges over [tokens, features]">];
}
