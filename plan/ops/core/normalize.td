include "plan/ops/scaled_output.td"

def NormKind : EnumType<[Case<"softmax">, Case<"layer">, Case<"rms">]>;

def Normalize : PlanOp<"normalize"> {
  let summary = "A softmax, a layer norm or an RMS norm along the last axis";
  let description = [{
    It takes any rank from 1 up. It works in f64 if `prologue` yields f64, and else in f32. A softmax of a row of
    minus infinities is 0.
  }];
  let sources = ["kc.softmax", "kc.layer_norm", "kc.rms_norm"];
  let inputs = [FusedOperands];
  let outputs = ScaledOutputs # [FusedOperands];
  let attributes = [
    Enum<"kind", NormKind, "">,
    Real<"eps", "Added under a norm's square root">,
    Expr<"prologue", "Yields the values to normalise">,
    Expr<"epilogue", "It is handed each result in the working type, and applies gamma and beta">,
    Bool<"nan_if_masked", "Whether a softmax of a row of minus infinities is NaN instead", default = "0", since = 1>,
  ] # ScaledOutputAttributes;
}
