include "ir/dialect/op.td"

def KC_RollOp : KC_Op<"roll", [KC_ActsOnParts, KC_Decompose]> {
  let summary = "x with its elements shifted along some axes, and those that leave at one end entering at the other";
  let description = [{
    It is NumPy's `roll` with axes: place i of x becomes place (i + shift) mod n of the result. Element-wise ops,
    reductions and norms shift as they read, and no copy is made for them.

        %west = kc.roll %u {shifts = [1], axes = [1]} : (tensor<?x?xf64>) -> tensor<?x?xf64>
  }];
  let since = 1;
  let arguments = (ins
    Arg<AnyRankedTensor, "The tensor to shift">:$x,
    Arg<KC_IntsThat<"a list of whole numbers from -2^58 to 2^58", "-kMostElements, kMostElements">,
        "How far to shift along each of the axes">:$shifts,
    Arg<OptionalAttr<KC_Ints>, "An axis for each shift. By default the first ones">:$axes);
  let results = (outs AnyRankedTensor:$result);
  let hasVerifier = 1;
}
