include "ir/dialect/op.td"

def KC_ReduceKind : KC_Enum<"ReduceKind", [
  KC_Case<"sum", "The sum; 0 if there are no elements">,
  KC_Case<"max", "The greatest element. Of no floats, it is minus infinity">,
  KC_Case<"min", "The least element. Of no floats, it is infinity">,
  KC_Case<"norm2", "The square root of the sum of squares, which are scaled so that they don't overflow">,
  KC_Case<"prod", "The product; 1 if there are no elements. It overflows or underflows only if its result does", 1>,
  KC_Case<"argmax", "The position of the first NaN, or else of the first greatest element", 1>,
  KC_Case<"argmin", "The position of the first NaN, or else of the first least element", 1>,
  KC_Case<"any", "Whether some element is not 0", 1>,
  KC_Case<"all", "Whether no element is 0", 1>]>;

class KC_ReductionOp<string mnemonic, list<Trait> traits = []>
    : KC_Op<mnemonic, !listconcat([KC_ToFused, KC_Widen, KC_ApplyDefaults], traits)> {
  let results = (outs AnyRankedTensor:$result);
  let hasVerifier = 1;
}

def KC_ReduceOp : KC_ReductionOp<"reduce", [KC_ActsOnParts, KC_Describe]> {
  let summary = "A sum, a product, an extreme or its position, a 2-norm or a test of x along some axes";
  let description = [{
    The result has x's shape without `axes`. x holds `f64`, `f32`, `f16` or `bf16`; or, except for `"norm2"`, integers or
    `i1`. For `"argmax"` and `"argmin"` the result holds `i64` or `i32`: row-major positions among the reduced axes. For
    `"any"` and `"all"` it holds `i1`. Otherwise it has x's element type or a wider one: `f32` or `f64` for floats, and
    any wider integer for integers. A sum or a product of `i1` must be an integer.

    Complex numbers have a `"sum"`, and a `"norm2"`, which is real.

    Narrow floats are summed in f32, and a NaN among the elements gives NaN. Integers are extended to the result's type,
    and wrap around at its width. Along an empty axis, a position or an extreme of integers fails the call.

        %sums = kc.reduce %x {kind = "sum", axes = [1]} : (tensor<?x?xf32>) -> tensor<?xf32>
        %best = kc.reduce %x {kind = "argmax", axes = [-1], keep_dims = true} : (tensor<?x?xf32>) -> tensor<?x1xi64>
  }];
  let arguments = (ins Arg<AnyRankedTensor, "The tensor to reduce">:$x,
                       Arg<KC_ReduceKind, "What to compute">:$kind,
                       Arg<OptionalAttr<KC_Ints>, "The axes to reduce, each once; by default, all. Negative ones count from the end">:$axes,
                       Arg<KC_Flag, "Whether each reduced axis stays, with size 1", [KC_Since<1>]>:$keep_dims,
                       KC_AccuracyOption:$accuracy);
  let results = (outs Res<AnyRankedTensor, "", [KC_Element<"i64", "kind", ["argmax", "argmin"]>,
                                                KC_Element<"i1", "kind", ["any", "all"]>,
                                                KC_Element<"x", "kind", ["max", "min"]>,
                                                KC_Element<"i64", "x", ["i1"]>,
                                                KC_Element<"part of x", "kind", ["norm2"]>]>:$result);
  let extraClassDeclaration = [{
    // Counted from 0, in rising order.
    ::std::vector<int64_t> reduced_axes();
  }];
}

def KC_DotOp : KC_ReductionOp<"dot", [KC_TakesComplex, KC_Decompose]> {
  let summary = "The sum of the products of the elements of x and y";
  let description = [{
    x and y have one shape, of any rank, and one element type. The result has rank 0. Element types are as in a
    `kc.reduce` of kind `"sum"`, and integers are extended to the result's type before they are multiplied. Each
    part of a complex result meets the contract as a real sum of twice as many products.

        %s = kc.dot %x, %y {accuracy = "exact"} : (tensor<?xf64>, tensor<?xf64>) -> tensor<f64>
  }];
  let arguments = (ins Arg<AnyRankedTensor, "One tensor">:$x, Arg<AnyRankedTensor, "Another, of x's shape">:$y,
                       Arg<KC_Flag, "Whether x is conjugated, as in NumPy's `vdot`", [KC_Since<1>]>:$conj_x,
                       KC_AccuracyOption:$accuracy);
}

def KCL_FusedReduceOp : KCL_FusedOp<"fused_reduce",
    (ins StrAttr:$kind, KC_Ints:$axes, KC_Accuracy:$accuracy, StrAttr:$prologue, StrAttr:$epilogue)> {
  let summary = "Reduces what its prologue yields, and hands each result to its epilogue";
  let description = [{
    Its own operands are every size of the prologue's range, and for an exact kc.dot the second operand. Its kind is
    that of a kc.reduce, other than "any" and "all", or is "squares" for their sum.
  }];
  let extraClassDeclaration = [{
    // The sizes of the prologue's range.
    ::mlir::ValueRange term_sizes();
  }];
}
