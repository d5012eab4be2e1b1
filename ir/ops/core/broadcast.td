include "ir/dialect/op.td"

def KC_BroadcastOp : KC_Op<"broadcast", [KC_ToFused]> {
  let summary = "x in the shape of another tensor, by NumPy's rule";
  let description = [{
    The axes of x are matched with the last axes of `like`. Each must have that axis's size, or size 1, in which case
    it is repeated. The result has x's element type. It is a view, so nothing is copied.

        %rows = kc.broadcast %bias, %y : (tensor<64xf32>, tensor<?x64xf32>) -> tensor<?x64xf32>
  }];
  let arguments = (ins Arg<AnyRankedTensor, "The tensor to repeat">:$x,
                       Arg<AnyRankedTensor, "A tensor of the wanted shape. Its elements are not read">:$like);
  let results = (outs AnyRankedTensor:$result);
  let hasVerifier = 1;
}

def KCL_BroadcastToOp : KCL_Op<"broadcast_to", [KC_Sizes, KC_Lower, KC_View]> {
  let summary = "A kc.broadcast with a size for each `?` of its result, so that it needs no tensor only for its shape";
  let arguments = (ins AnyRankedTensor:$x, Variadic<Index>:$sizes);
  let results = (outs AnyRankedTensor:$result);
  let hasVerifier = 1;
}
