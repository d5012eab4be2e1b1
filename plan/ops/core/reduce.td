include "plan/ops/core/reduce_kind.td"
include "plan/ops/fp64.td"

def Reduce : PlanOp<"reduce"> {
  let summary = "Reduces what a fused expression yields along some axes";
  let description = [{
    The launch's first `rank` parameters are the sizes of the axes that `prologue` ranges over. `epilogue` ranges over
    the axes that are kept. It works in f64 if `prologue` yields f64, and in f32 for any other float.

    `argmax` and `argmin` hand `epilogue` an i64: the row-major position, among the reduced axes, of the first NaN, or
    else of the first extreme. The two zeros count as equal. The `max` of no terms is the type's least value, and the
    `min` its greatest.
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
    Bool<"factor", "Whether the op has the input `factor`">,
    Bool<"integer_terms", "`prologue` yields an i64 or an i32, and the op works in that. They are signed, and wrap around",
         default = "0", since = 1>,
    Expr<"prologue", "Yields the terms">,
    SumEpilogue,
  ];
}
