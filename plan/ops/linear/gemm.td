include "plan/ops/fp64.td"

def : Section<"Matrix products", 1> {
  let description = "Every matrix has rank 3, and both operands have the summed axis, k, last. k may be 0.";
}

def Gemm : PlanOp<"gemm"> {
  let summary = "alpha·a·bᵀ + beta·c, on the FP64 units";
  let sources = ["kc.gemm"];
  let inputs = [Tensor<"a", "[batch, m, k]", "", F64>, Tensor<"b", "[batch, n, k]", "", F64>, Addend];
  let outputs = [Tensor<"out", "[batch, m, n]", "", F64>];
  let parameters = [Diagonal];
  let attributes = AlphaAndBeta # [TriangleAttribute];
}
