include "ir/dialect/op.td"

def KCL_ThinProductOp : KCL_FusedOp<"thin_product",
    (ins StrAttr:$epilogue, KC_Multiplier:$alpha, KC_Multiplier:$beta, KC_Methods:$methods), [KC_InPlace]> {
  let writtenAs = "kc.gemm";
  let summary = "Hands each entry of an f64 product with few rows or columns to its epilogue";
  let description = [{
    Its own operands are [m, k] and [n, k], or batches of them, and c unless beta is 0.
  }];
}
