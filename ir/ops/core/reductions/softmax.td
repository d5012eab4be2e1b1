include "ir/dialect/op.td"

def KC_SoftmaxOp : KC_Op<"softmax", [KC_ToFused, KC_Decompose, KC_Widen]> {
  let summary = "exp(x) divided by its sum over each row";
  let description = [{
    A tensor's rows run along its last axis. For a `!kc.sparse` matrix the sum is over the entries of each row, for
    each head apart, and the result has x's pattern. Large values don't overflow, and a row of minus infinities gives
    zeros.

    With `nan_if_masked` such a row of a tensor gives NaN, as in PyTorch and SciPy.

    x and the result may be `f64`, `f32`, `f16` or `bf16`. The work is done in f64 if either is f64, and else in f32,
    and is rounded once.

        %p = kc.softmax %scores : (tensor<?x?xf32>) -> tensor<?x?xf32>
  }];
  let arguments = (ins Arg<AnyType, "A tensor with an axis or more, or a matrix of type !kc.sparse">:$x,
                       Arg<KC_Flag, "Whether a row of minus infinities gives NaN", [KC_Since<1>]>:$nan_if_masked);
  let results = (outs AnyType:$result);
  let hasVerifier = 1;
}
