include "plan/ops/fp64.td"

def : Section<"Matrix products", 1> {
  let description = "Every matrix has rank 3, and both operands have the summed axis, k, last. k may be 0.";
}

def Gemm : PlanOp<"gemm"> {
  let summary = "alpha·a·bᵀ + beta·c, on the FP64 units";
  let description = "All operands have one type. Each part of a complex result is a sum of 2k real products.";
  let sources = ["kc.gemm"];
  let inputs = [Tensor<"a", "[batch, m, k]", "", F64OrComplex>, Tensor<"b", "[batch, n, k]", "", F64OrComplex>,
                Tensor<"c", "[batch, m, n]", Addend.doc, F64OrComplex, when = ["given"]>];
  let outputs = [Tensor<"out", "[batch, m, n]", "", F64OrComplex>];
  let parameters = [Diagonal];
  let attributes = AlphaAndBeta # [TriangleAttribute, Bool<"conj_a", "Whether a is conjugated", "0", since = 1>,
                                   Bool<"conj_b", "Whether b is conjugated", "0", since = 1>];
}
