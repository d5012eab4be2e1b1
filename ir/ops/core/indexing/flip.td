include "ir/dialect/op.td"

def KC_FlipOp : KC_Op<"flip", [KC_ActsOnParts, KC_ToFused]> {
  let summary = "x with the order of its elements reversed along some axes";
  let description = [{
    It is NumPy's `flip`. Element-wise ops, reductions and norms read x backwards, and no copy is made for them.

        %mirrored = kc.flip %image {axes = [1]} : (tensor<?x?x3xf32>) -> tensor<?x?x3xf32>
  }];
  let since = 1;
  let arguments = (ins Arg<AnyRankedTensor, "The tensor to reverse">:$x,
                       Arg<OptionalAttr<KC_Ints>, "The axes to reverse. By default all">:$axes);
  let results = (outs AnyRankedTensor:$result);
  let hasVerifier = 1;
}
