include "ir/dialect/op.td"

def KC_TransposeOp : KC_Op<"transpose", [KC_TakesComplex, KC_ToFused, KC_Lower, KC_View, KC_Describe]> {
  let summary = "x with its axes in another order";
  let description = [{
    Axis i of the result is axis `perm[i]` of x, as in NumPy. It is a view, so nothing is copied.

        %t = kc.transpose %x {perm = [0, 2, 1]} : (tensor<?x3x5xf32>) -> tensor<?x5x3xf32>
  }];
  let arguments = (ins
    Arg<AnyRankedTensor, "The tensor to transpose">:$x,
    Arg<OptionalAttr<KC_IntsThat<"a list of axes", "0, INT32_MAX">>,
        "Each axis of x once. By default their order is reversed">:$perm);
  let results = (outs AnyRankedTensor:$result);
  let hasVerifier = 1;
  let hasFolder = 1;
  let extraClassDeclaration = [{
    // For each axis of the result, that of x.
    ::std::vector<int64_t> axes();
  }];
}
