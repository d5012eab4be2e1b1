include "ir/dialect/op.td"

def KC_BroadcastOp : KC_Op<"broadcast", [KC_TakesComplex, KC_ToFused]> {
  let summary = "x in a larger shape, by NumPy's rule";
  let description = [{
    The axes of x are matched with the last axes of the result. Each must have that axis's size, or size 1, in which
    case it is repeated. A number fills the whole result. The result has x's element type. It is a view, so nothing is
    copied.

        %rows = kc.broadcast %bias, %y : (tensor<64xf32>, tensor<?x64xf32>) -> tensor<?x64xf32>
        %same = kc.broadcast %bias, %n : (tensor<64xf32>, index) -> tensor<?x64xf32>
        %half = kc.broadcast %number, %y : (f32, tensor<?x64xf32>) -> tensor<?x64xf32>
  }];
  let arguments = (ins
    Arg<AnyType, "The tensor or the number to repeat">:$x,
    Arg<Variadic<AnyTypeOf<[AnyRankedTensor, Index]>>,
        "One tensor of the wanted shape, whose elements are not read, or a size for each `?` of the result",
        [KC_GivesShape]>:$shape);
  let results = (outs AnyRankedTensor:$result);
  let hasVerifier = 1;
  let extraClassDeclaration = [{
    // The tensor that gives the shape. Null if sizes do.
    ::mlir::Value like();
  }];
}

def KCL_BroadcastToOp : KCL_Op<"broadcast_to", [KC_Sizes, KC_Lower, KC_View]> {
  let summary = "A kc.broadcast with a size for each `?` of its result, so that it needs no tensor only for its shape";
  let arguments = (ins AnyRankedTensor:$x, Variadic<Index>:$sizes);
  let results = (outs AnyRankedTensor:$result);
  let hasVerifier = 1;
}
