include "ir/dialect/op.td"

def KC_PadMode : KC_Enum<"PadMode", [
  KC_Case<"constant", "`value`">,
  KC_Case<"edge", "The nearest element">,
  KC_Case<"reflect", "The mirror image of x, about its first or last element">,
  KC_Case<"wrap", "x again, as if it were periodic">]>;

// No more than a tensor has elements, so that sizes can't overflow.
def KC_PadAmounts : KC_IntsThat<"a list of whole numbers from -2^58 to 2^58", "-kMostElements, kMostElements">;

def KC_PadOp : KC_Op<"pad", [KC_ActsOnParts, KC_ToFused]> {
  let summary = "x with elements added before and after it along each axis";
  let description = [{
    It is NumPy's `pad`, except that a negative amount crops. Place i of the result is place i - `low` of x, and
    `mode` says what lies outside x. Only `"constant"` can lengthen an empty axis.

    Element-wise ops, reductions and norms pad as they read, and no copy is made for them.

        %framed = kc.pad %x, %value {low = [1, 0], high = [1, 2]} : (tensor<?x6xf32>, f32) -> tensor<?x8xf32>
  }];
  let since = 1;
  let arguments = (ins
    Arg<AnyRankedTensor, "The tensor to pad">:$x,
    Arg<Optional<AnyType>, "A number of x's element type, or a tensor of rank 0. By default 0">:$value,
    Arg<KC_PadAmounts, "How many elements come before x, for each axis">:$low,
    Arg<KC_PadAmounts, "How many come after it">:$high,
    Arg<KC_Default<KC_PadMode, "constant">, "What the new elements are">:$mode);
  let results = (outs AnyRankedTensor:$result);
  let hasVerifier = 1;
}
