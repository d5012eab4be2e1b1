// A choice that the runtime makes for the real sizes and device.
include "ir/dialect/op.td"

def KCL_YieldOp : KCL_Op<"yield", [Terminator, KC_HandledBy<"its parent">]> {
  let summary = "Ends a region with its results";
  let arguments = (ins Variadic<AnyType>:$values);
  let assemblyFormat = "$values attr-dict `:` type($values)";
}

def KCL_SelectOp : KCL_RegionOp<"select", [NoTerminator, KC_Sizes, KC_Lower, KC_InPlace]> {
  let summary = "Runs the cheapest of its alternatives, whose costs follow the sizes of its operands";
  let arguments = (ins Variadic<AnyRankedTensor>:$sized);
  let results = (outs Variadic<AnyRankedTensor>:$outputs);
}

def KCL_AlternativeOp
    : KCL_RegionOp<"alternative", [HasParent<"SelectOp">, KC_PartOfParent, KC_HandledBy<"its parent">]> {
  let summary = "Ops that give a kcl.select's results, and their time as an expression";
  let description = [{
    With `prepared`, it is open only while the host has bound that operand of the kcl.select, and may keep what it
    derives from the operand. With `when`, it is open only where that expression is positive, and there goes first.
  }];
  let arguments = (ins StrAttr:$label, StrAttr:$seconds, KC_Side:$prepared, OptionalAttr<StrAttr>:$when);
  let assemblyFormat = "$label `seconds` $seconds attr-dict-with-keyword $region";
}
