include "ir/dialect/op.td"

def KC_IotaOp : KC_Op<"iota", [KC_ToFused]> {
  let summary = "A tensor in which each element is its own coordinate along an axis";
  let description = [{
    The result's type gives the shape, and may hold any integer but `i1`, or any float. A coordinate that the type
    can't hold wraps around, or is rounded to nearest even. Element-wise ops and reductions compute it as they read it.

        %columns = kc.iota %n {axis = 1} : (index) -> tensor<?x64xi32>
  }];
  let since = 1;
  let arguments = (ins Arg<Variadic<Index>, "A size for each `?` of the result", [KC_GivesShape]>:$sizes,
                       Arg<KC_Default<KC_Int, "0">, "The axis to count along">:$axis);
  let results = (outs AnyRankedTensor:$result);
  let hasVerifier = 1;
}
