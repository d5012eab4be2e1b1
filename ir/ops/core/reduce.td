include "ir/dialect/op.td"

def KC_ReduceKind : KC_Enum<"ReduceKind", [
  KC_Case<"sum", "The sum; 0 if there are no elements">,
  KC_Case<"max", "The greatest element; minus infinity if there are none">,
  KC_Case<"min", "The least element; infinity if there are none">,
  KC_Case<"norm2", "The square root of the sum of squares, which are scaled so that they don't overflow">]>;

class KC_ReductionOp<string mnemonic, list<Trait> traits = []>
    : KC_Op<mnemonic, !listconcat([KC_ToFused, KC_Widen, KC_ApplyDefaults], traits)> {
  let results = (outs AnyRankedTensor:$result);
  let hasVerifier = 1;
}

def KC_ReduceOp : KC_ReductionOp<"reduce", [KC_Describe]> {
  let summary = "The sum, the extreme or the 2-norm of x along some axes";
  let description = [{
    The result has x's shape without `axes`. x is `f64`, `f32`, `f16` or `bf16`. The result has that type, or is `f32`
    or `f64` if that is wider. Narrow types are summed in f32. A NaN among the elements gives NaN.

        %sums = kc.reduce %x {kind = "sum", axes = [1]} : (tensor<?x?xf32>) -> tensor<?xf32>
  }];
  let arguments = (ins Arg<AnyRankedTensor, "The tensor to reduce">:$x,
                       Arg<KC_ReduceKind, "What to compute">:$kind,
                       Arg<OptionalAttr<KC_Ints>, "The axes to reduce, each once. By default, all">:$axes,
                       KC_AccuracyOption:$accuracy);
  let extraClassDeclaration = [{
    // In rising order.
    ::std::vector<int64_t> reduced_axes();
  }];
}

def KC_DotOp : KC_ReductionOp<"dot"> {
  let summary = "The sum of the products of the elements of x and y";
  let description = [{
    x and y have one shape, of any rank, and one element type: `f64`, `f32`, `f16` or `bf16`. The result has rank 0.
    It has that type, or is `f32` or `f64` if that is wider. Narrow types are summed in f32.

        %s = kc.dot %x, %y {accuracy = "exact"} : (tensor<?xf64>, tensor<?xf64>) -> tensor<f64>
  }];
  let arguments = (ins Arg<AnyRankedTensor, "One tensor">:$x, Arg<AnyRankedTensor, "Another, of x's shape">:$y,
                       KC_AccuracyOption:$accuracy);
}

def KCL_FusedReduceOp : KCL_FusedOp<"fused_reduce",
    (ins StrAttr:$kind, KC_Ints:$axes, KC_Accuracy:$accuracy, StrAttr:$prologue, StrAttr:$epilogue)> {
  let summary = "Reduces what its prologue yields, and hands each result to its epilogue";
  let description = [{
    Its own operands are every size of the prologue's range, and for an exact kc.dot the second operand. Its kind is
    that of a kc.reduce, or "squares" for their sum.
  }];
  let extraClassDeclaration = [{
    // The sizes of the prologue's range.
    ::mlir::ValueRange term_sizes();
  }];
}
