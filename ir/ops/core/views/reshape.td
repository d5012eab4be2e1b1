include "ir/dialect/op.td"

def KC_ReshapeOp : KC_Op<"reshape", [KC_TakesComplex, KC_ToFused]> {
  let summary = "The elements of x, in row-major order, in the result's shape";
  let description = [{
    The result's type gives the shape, and has x's element type. Each `?` takes one of `sizes`, in order. Without sizes
    it may have one `?`, which takes the size that makes the numbers of elements equal.

    It costs nothing if it only splits axes, or if the compiler can lay x out to suit it. Otherwise it is a copy, in
    those calls whose strides allow no view.

        %heads = kc.reshape %x : (tensor<?x512xf32>) -> tensor<?x8x64xf32>
        %grid = kc.reshape %x, %rows, %columns : (tensor<?x512xf32>, index, index) -> tensor<?x?x512xf32>
  }];
  let arguments = (ins Arg<AnyRankedTensor, "The tensor to reshape">:$x,
                       Arg<Variadic<Index>, "A size for each `?` of the result, or none", [KC_Since<1>, KC_GivesShape]>:$sizes);
  let results = (outs AnyRankedTensor:$result);
  let hasVerifier = 1;
}

def KCL_ReshapeToOp : KCL_Op<"reshape_to", [KC_Sizes, KC_Lower, KC_View]> {
  let summary = "A kc.reshape with a size for each `?` of its result";
  let arguments = (ins AnyRankedTensor:$x, Variadic<Index>:$sizes);
  let results = (outs AnyRankedTensor:$result);
  let hasVerifier = 1;
}
