include "ir/dialect/op.td"

def KCL_ElementwiseOp : KCL_FusedOp<"elementwise", (ins StrAttr:$formula), [KC_TakesItsSizes]> {
  let summary = "Evaluates a fused expression at each place. Its own operands are a size for each `?` of its results";
}
