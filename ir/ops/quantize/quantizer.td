include "ir/dialect/op.td"

def KCL_QuantizerOp : KCL_FusedOp<"quantizer",
    (ins StrAttr:$prologue, KC_Scaling:$scaling, KC_Block:$block, KC_Rounding:$rounding, OptionalAttr<StrAttr>:$history),
    [KC_KeepsHistory]> {
  let writtenAs = "kc.quantize";
  let summary = "Quantises what its prologue yields; `history` names the state of delayed scaling";
}
