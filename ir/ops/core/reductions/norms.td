include "ir/dialect/op.td"

defvar KC_Eps = Arg<KC_Default<KC_RealThat<"a finite number that is not negative", "real_of(value) >= 0">, "1e-5">,
                    "Is added under the square root">;

class KC_NormOp<string mnemonic> : KC_Op<mnemonic, [KC_ToFused, KC_Decompose, KC_Widen]> {
  let results = (outs AnyRankedTensor:$result);
  let hasVerifier = 1;
}

def KC_LayerNormOp : KC_NormOp<"layer_norm"> {
  let summary = "Gives each row a mean of 0 and a variance of 1, then scales and shifts it";
  let description = [{
    Along the last axis, (x - mean) / sqrt(variance + eps) * gamma + beta, as in PyTorch: the variance divides by the
    row's length. The result has x's shape.

    Each operand and the result may be `f64`, `f32`, `f16` or `bf16`. The work is done in f64 if x or the result is
    f64, and else in f32, gamma and beta included, and is rounded once.

        %y = kc.layer_norm %x, %gamma, %beta : (tensor<?x64xbf16>, tensor<64xf32>, tensor<64xf32>) -> tensor<?x64xbf16>
  }];
  let arguments = (ins Arg<AnyRankedTensor, "A tensor with an axis or more">:$x,
                       Arg<AnyRankedTensor, "A factor for each element of a row">:$gamma,
                       Arg<AnyRankedTensor, "An offset for each element of a row">:$beta, KC_Eps:$eps);
}

def KC_RmsNormOp : KC_NormOp<"rms_norm"> {
  let summary = "Gives each row a mean square of 1, then scales it";
  let description = [{
    Along the last axis, x / sqrt(mean(x * x) + eps) * gamma. The result has x's shape.

    Each operand and the result may be `f64`, `f32`, `f16` or `bf16`. The work is done in f64 if x or the result is
    f64, and else in f32, gamma included, and is rounded once.

        %y = kc.rms_norm %x, %gamma {eps = 1.0e-6} : (tensor<?x64xbf16>, tensor<64xbf16>) -> tensor<?x64xbf16>
  }];
  let arguments = (ins Arg<AnyRankedTensor, "A tensor with an axis or more">:$x,
                       Arg<AnyRankedTensor, "A factor for each element of a row">:$gamma, KC_Eps:$eps);
}

def KC_NormKind : KC_Enum<"NormKind", [KC_Case<"softmax">, KC_Case<"layer">, KC_Case<"rms">]>;

def KCL_NormalizeOp : KCL_FusedOp<"normalize",
    !con((ins KC_NormKind:$kind, KC_Real:$eps, StrAttr:$prologue, StrAttr:$epilogue), KC_ScaledOutput,
         (ins Arg<KC_Flag, "", [KC_Since<1>]>:$nan_if_masked)),
    [KC_TakesItsSizes]> {
  let summary = "Normalises each row of what its prologue yields, and hands the result to its epilogue";
  let description = [{
    Its own operands are a size for each `?` of its first result.
  }];
}
