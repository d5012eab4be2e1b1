include "plan/ops/fp64.td"
include "plan/ops/sparse/format.td"

def SparseSpmv : PlanOp<"sparse.spmv"> {
  let summary = "A sparse matrix times a few vectors";
  let description = "`epilogue` ranges over x's shape, with the pattern's rows first.";
  let sources = ["kc.spmm"];
  let inputs = [
    Format,
    EntryValues<"values", "f64 if x is, and only then">,
    Tensor<"x", "", "[columns], [columns, d] or [columns, heads, d]", WideFloat>,
    FusedOperands,
  ];
  let outputs = [FusedOperands];
  let attributes = [
    Enum<"accuracy", Accuracy, "`exact` needs the method `int64`", only = ["standard", "exact"]>,
    MethodAttribute<>,
    SumEpilogue,
  ];
}
