include "ir/dialect/op.td"

def KC_ScanKind : KC_Enum<"ScanKind", [
  KC_Case<"sum", "Running sums, from 0">,
  KC_Case<"prod", "Running products, from 1">,
  KC_Case<"max", "The greatest element so far, from the least value of x's type">,
  KC_Case<"min", "The least element so far, from the greatest value of x's type">]>;

def KC_ScanOp : KC_Op<"scan", [KC_ActsOnParts, KC_ToFused, KC_Widen, KC_Describe]> {
  let summary = "Running sums, products or extremes of x along one axis";
  let description = [{
    The result has x's shape. Complex numbers have only sums. Element types, NaN and integers that wrap around are as in the `kc.reduce` of the same
    kind. Floats may be grouped in any fixed way, so the last bits can differ from those of a plain loop.

        %starts = kc.scan %lengths {kind = "sum", exclusive = true} : (tensor<?xi32>) -> tensor<?xi64>
  }];
  let since = 1;
  let arguments = (ins Arg<AnyRankedTensor, "A tensor with an axis or more">:$x,
                       Arg<KC_ScanKind, "What to compute">:$kind,
                       Arg<KC_Default<KC_Int, "-1">, "The axis to scan. A negative one counts from the end">:$axis,
                       Arg<KC_Flag, "Whether each result leaves out its own element">:$exclusive,
                       Arg<KC_Flag, "Whether the scan starts at the axis's end">:$reverse);
  let results = (outs Res<AnyRankedTensor, "", [KC_Element<"x", "kind", ["max", "min"]>,
                                                KC_Element<"i64", "x", ["i1"]>]>:$result);
  let hasVerifier = 1;
}

def KCL_FusedScanOp : KCL_FusedOp<"fused_scan",
    (ins KC_ScanKind:$kind, KC_Int:$axis, KC_Bool:$exclusive, KC_Bool:$reverse, StrAttr:$prologue, StrAttr:$epilogue)> {
  let summary = "Scans what its prologue yields, and hands each result to its epilogue";
  let description = [{
    Its own operands are every size of its range.
  }];
}
