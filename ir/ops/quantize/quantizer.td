include "ir/dialect/op.td"

def KCL_QuantizerOp : KCL_FusedOp<"quantizer",
    (ins StrAttr:$prologue, KC_Scaling:$scaling, KC_Block:$block, KC_Rounding:$rounding, OptionalAttr<StrAttr>:$history),
    [KC_KeepsHistory]> {
  let writtenAs = "kc.quantize";
  let summary = "Quantises what its prologue yields; `history` names the state of delayed scaling";
}

def KCL_Fp4QuantizerOp : KCL_Op<"fp4_quantizer", [KC_Sizes, KC_Lower]> {
  let writtenAs = "kc.quantize";
  let summary = "Gives FP4 data, its scales and, for NVFP4, a tensor scale, all of x's rank";
  let arguments = (ins AnyRankedTensor:$x, KC_Scaling:$scaling, KC_Rounding:$rounding);
  let results = (outs Variadic<AnyRankedTensor>:$outputs);
}
