// What the pass kc-loops makes of scf's loops and branches. They carry only tensors.
include "ir/dialect/op.td"

def KCL_NextOp : KCL_Op<"next", [Terminator, ParentOneOf<["LoopOp", "BranchOp"]>, KC_HandledBy<"its parent">]> {
  let summary = "Ends an iteration or a branch with its results";
  let arguments = (ins Variadic<AnyRankedTensor>:$values);
  let assemblyFormat = "attr-dict ($values^ `:` type($values))?";
}

def KCL_LoopOp : KCL_Op<"loop", [SingleBlock, KC_Sizes, KC_Lower, KC_EffectsOfRegions]> {
  let summary = "Repeats its region, which takes the carried tensors and gives their next values";
  let description = [{
    If the first operand is an index, it counts the iterations, and the region gets each one's number in its place.
    Otherwise it is a predicate that is carried too, and the loop runs while that holds.
  }];
  let arguments = (ins Variadic<AnyType>:$starts);
  let results = (outs Variadic<AnyRankedTensor>:$ends);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = "operands attr-dict `:` functional-type(operands, results) $region";
  let hasRegionVerifier = 1;
  let extraClassDeclaration = [{
    bool is_counted() { return getNumOperands() > getNumResults(); }
    ::mlir::ValueRange initial() { return getStarts().take_back(getNumResults()); }
    ::mlir::ValueRange carried() { return getBody()->getArguments().take_back(getNumResults()); }
  }];
}

def KCL_BranchOp : KCL_Op<"branch", [SingleBlock, KC_Sizes, KC_Lower, KC_EffectsOfRegions]> {
  let summary = "Runs one of its regions, by a number that the host knows or by a tensor on the device";
  let arguments = (ins AnyTypeOf<[I1, 0DTensorOf<[I1]>]>:$condition);
  let results = (outs Variadic<AnyRankedTensor>:$outputs);
  let regions = (region SizedRegion<1>:$taken, SizedRegion<1>:$otherwise);
  let assemblyFormat = "operands attr-dict `:` functional-type(operands, results) $taken `else` $otherwise";
}
