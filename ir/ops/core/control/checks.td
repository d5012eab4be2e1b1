include "ir/dialect/op.td"

def KCL_RequireOp : KCL_Op<"require", [KC_Lower, KC_EndsCall]> {
  let summary = "Refuses the call unless two sizes are related as asked";
  let arguments = (ins Index:$left, Index:$right, StrAttr:$relation, StrAttr:$message);
  let assemblyFormat = "$left $relation $right `else` $message attr-dict";
  let builders = [OpBuilder<(ins "::mlir::Value":$left, "::mlir::Value":$right, "Relation":$relation,
                                 "::llvm::StringRef":$message)>];
  let hasVerifier = 1;
}

def KCL_AssertOp : KCL_Op<"assert", [KC_Lower, KC_EndsCall]> {
  let summary = "Ends the call unless a condition on the device holds";
  let arguments = (ins 0DTensorOf<[I1]>:$condition, StrAttr:$message);
  let assemblyFormat = "$condition `else` $message attr-dict `:` type($condition)";
}
