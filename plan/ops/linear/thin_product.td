include "plan/ops/fp64.td"

def ThinProduct : PlanOp<"thin_product"> {
  let summary = "alpha·a·bᵀ + beta·c in f64, where m or n is at most 8";
  let description = "`epilogue` ranges over [batch, m, n]. Only a plugin that lists the unit `thin.int64` is given that method.";
  let sources = ["kc.gemm"];
  let inputs = [
    Tensor<"a", "[batch, m, k]", "", F64>,
    Tensor<"b", "[batch, n, k]", "", F64>,
    Tensor<"c", "[batch, m, n]", "", F64, when = ["beta"]>,
    FusedOperands,
  ];
  let outputs = [FusedOperands];
  let attributes = AlphaAndBeta # [MethodAttribute<>, SumEpilogue];
}
