include "ir/dialect/op.td"

def KC_GatherOp : KC_Op<"gather", [KC_ActsOnParts, KC_ToFused, KC_Lower]> {
  let summary = "The slices of x along an axis that the indices name";
  let description = [{
    It is NumPy's `take`. The result has x's shape, with that of `indices` in place of the axis, and x's element type.
    The indices may have any rank. An index that is negative, or not less than the axis's size, fails the call.

    Element-wise ops, reductions and norms gather as they read, and no copy is made for them.

        %rows = kc.gather %table, %tokens : (tensor<?x64xf32>, tensor<?xi32>) -> tensor<?x64xf32>
  }];
  let arguments = (ins Arg<AnyRankedTensor, "A tensor with an axis or more">:$x,
                       Arg<RankedTensorOf<[I32, I64]>, "The slices to take">:$indices,
                       Arg<KC_Default<KC_Int, "0">, "The axis that the indices count along", [KC_Since<1>]>:$axis);
  let results = (outs AnyRankedTensor:$result);
  let hasVerifier = 1;
}

def KC_GatherElementsOp : KC_Op<"gather_elements", [KC_ActsOnParts, KC_ToFused]> {
  let summary = "For each place of the indices, the element of x that it names along an axis";
  let description = [{
    It is NumPy's `take_along_axis`, and PyTorch's `gather`. With `axis = 1`, `result[i, j]` is `x[i, indices[i, j]]`.
    The result has the shape of `indices`, and x's element type. An index that is negative, or not less than the axis's
    size, fails the call.

        %picked = kc.gather_elements %logits, %labels {axis = 1} : (tensor<?x10xf32>, tensor<?x1xi64>) -> tensor<?x1xf32>
  }];
  let since = 1;
  let arguments = (ins
    Arg<AnyRankedTensor, "A tensor with an axis or more">:$x,
    Arg<RankedTensorOf<[I32, I64]>, "Of x's rank, and no longer than x along the other axes">:$indices,
    Arg<KC_Default<KC_Int, "0">, "The axis that the indices count along">:$axis);
  let results = (outs AnyRankedTensor:$result);
  let hasVerifier = 1;
}
