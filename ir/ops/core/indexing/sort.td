include "ir/dialect/op.td"

class KC_SortingOp<string mnemonic> : KC_Op<mnemonic, [KC_Lower]> {
  let results = (outs Res<AnyRankedTensor, "The elements, in order">:$values,
                      Res<RankedTensorOf<[I32, I64]>, "Where each one lies along the axis of x", [KC_Element<"i64">]>:$indices);
  let hasVerifier = 1;
  let since = 1;
}

def KC_SortOp : KC_SortingOp<"sort"> {
  let summary = "Sorts x along an axis";
  let description = [{
    Both results have x's shape. `values` has x's element type, which may be any, and `indices` is i64 or i32. A result
    that the program doesn't use is not computed.

    The sort is stable in either direction: equal elements keep their order. -0 is equal to +0. Every NaN is equal to any
    other and greater than every number, so NaNs come last, or with `descending` first. The results are the same on every
    backend. The axis must have fewer than 2^31 elements.

        %sorted, %order = kc.sort %x {descending = true} : (tensor<?x?xf32>) -> (tensor<?x?xf32>, tensor<?x?xi64>)
  }];
  let arguments = (ins Arg<AnyRankedTensor, "A tensor with an axis or more">:$x,
                       Arg<KC_Default<KC_Int, "-1">, "The axis to sort along. A negative one counts from the end">:$axis,
                       Arg<KC_Flag, "Whether the greatest element comes first">:$descending);
}

def KC_TopKOp : KC_SortingOp<"top_k"> {
  let summary = "The k greatest or least elements of x along an axis";
  let description = [{
    The results are the first k of `kc.sort`'s along the axis, descending if `largest` is true, but cost much less where k is
    small. So the best element comes first, of equal ones the earlier is taken, and NaN is the greatest.

    k is given either by the attribute, or at run time by an operand of type `index`. It may be from 0 up to the size of the axis.

        %best, %words = kc.top_k %logits {k = 50} : (tensor<?x?xf32>) -> (tensor<?x50xf32>, tensor<?x50xi64>)
  }];
  let arguments = (ins Arg<AnyRankedTensor, "A tensor with an axis or more">:$x,
                       Arg<Optional<Index>, "k, if it is known only at run time">:$count,
                       Arg<OptionalAttr<KC_IntIn<0, 2147483647>>, "How many elements to take">:$k,
                       Arg<KC_Default<KC_Int, "-1">, "The axis to take them from. A negative one counts from the end">:$axis,
                       Arg<KC_Default<KC_Bool, "true">, "Whether to take the greatest, or else the least">:$largest);
}
