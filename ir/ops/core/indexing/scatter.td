include "ir/dialect/op.td"

def KC_ScatterKind : KC_Enum<"ScatterKind", [
  KC_Case<"set", "An update replaces the element, so the last in row-major order wins">,
  KC_Case<"add", "The updates are added to the element">,
  KC_Case<"max", "The greatest of the element and its updates">,
  KC_Case<"min", "The least of the element and its updates">]>;

class KC_ScatteringOp<string mnemonic> : KC_Op<mnemonic, [KC_ActsOnParts, KC_Lower, KC_Update]> {
  let arguments = (ins Arg<AnyRankedTensor, "A tensor with an axis or more">:$x,
                       Arg<RankedTensorOf<[I32, I64]>, "Where the updates go along the axis">:$indices,
                       Arg<AnyRankedTensor, "Of x's element type">:$updates,
                       Arg<KC_Default<KC_Int, "0">, "The axis that is indexed. A negative one counts from the end">:$axis,
                       Arg<KC_Default<KC_ScatterKind, "set">, "What an update does to its element">:$kind);
  let results = (outs AnyRankedTensor:$result);
  let hasVerifier = 1;
  let since = 1;
}

def KC_ScatterOp : KC_ScatteringOp<"scatter"> {
  let summary = "x, with updates applied to the slices that the indices name along an axis";
  let description = [{
    It is the counterpart of `kc.gather`: NumPy's `x[indices] = updates` or `np.add.at(x, indices, updates)`, along any axis and
    on a copy of x. The indices may have any rank, and fewer than 2^31 elements. The updates have x's shape with the indices' shape in
    place of the axis, or can be broadcast to that by NumPy's rule. An index that is negative, or not less than the size of
    the axis, fails the call.

    x may have any element type, but complex numbers have no `max` or `min`. Under `max` and `min` a NaN wins, and +0 is above -0. Integer sums wrap around, and a sum of
    i1 is their `or`. Floats narrower than f32 are summed in f32, and rounded once.

    A sum has the same bits in every run, at any thread count and, unless it is NaN, on every backend. An element's first 256 updates are added
    to it one by one, in row-major order, as `np.add.at` does. Each further 256 are summed by themselves and then added.

    If x is not needed afterwards, or the result is written over it with `kc.alias`, x is updated in place, and the op
    costs only its updates. After a call that fails, such an x may hold some of them.

        %sums = kc.scatter %zeros, %tokens, %rows {kind = "add"}
            : (tensor<?x64xf32>, tensor<?xi64>, tensor<?x64xf32>) -> tensor<?x64xf32>
  }];
}

def KC_ScatterElementsOp : KC_ScatteringOp<"scatter_elements"> {
  let summary = "x, with each update applied to the element that its own index names along an axis";
  let description = [{
    It is the counterpart of `kc.gather_elements`: `np.put_along_axis`, or PyTorch's `scatter` and `scatter_reduce`, on a copy of x. Along
    axis 1 of a matrix, `updates[i, j]` goes to `x[i, indices[i, j]]`.

    The indices have x's rank. Along the axis they may have any size below 2^31, and along each other one x's size or 1. The updates
    have x's shape with the indices' size along the axis, or can be broadcast to that by NumPy's rule. All else is as for `kc.scatter`.

        %gates = kc.scatter_elements %zeros, %experts, %weights {axis = 1}
            : (tensor<?x256xf32>, tensor<?x8xi32>, tensor<?x8xf32>) -> tensor<?x256xf32>
  }];
}
