include "plan/ops/fp64.td"

def ReduceKind : EnumType<[Case<"sum">, Case<"max">, Case<"min">, Case<"norm2">, Case<"squares">]>;

def Reduce : PlanOp<"reduce"> {
  let summary = "Reduces what a fused expression yields along some axes";
  let description = [{
    The launch's first `rank` parameters are the sizes of the axes that `prologue` ranges over. `epilogue` ranges over
    the axes that are kept.
  }];
  let sources = ["kc.reduce", "kc.dot"];
  let inputs = [
    Tensor<"factor", "", "Each term of an exact sum is multiplied by it, exactly", F64, when = ["factor"]>,
    FusedOperands,
  ];
  let outputs = [FusedOperands];
  let attributes = [
    Enum<"kind", ReduceKind, "`squares` only if it is exact">,
    Int<"rank", "Of the prologue's range", min = 0, max = 8>,
    Ints<"axes", "Those that are reduced", min = 0, max = 7>,
    Enum<"accuracy", Accuracy, "", only = ["standard", "exact"]>,
    Bool<"factor", "">,
    Expr<"prologue", "Yields the terms">,
    SumEpilogue,
  ];
}
