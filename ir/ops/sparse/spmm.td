include "ir/ops/sparse/traits.td"

def KC_SpmmOp : KC_Op<"spmm", [KC_Lower, KC_Widen, KC_ApplyDefaults, KC_ReadsFormat, KC_ActsOnParts]> {
  let summary = "A sparse matrix times a dense one, or times a vector";
  let description = [{
    The result has x's shape, with a row for each row of the matrix. A matrix without heads serves every head, and a row
    with no entries gives zeros. Both operands are `f64`, or neither is. Sums are in f64 if the operands or the result
    are f64, and else in f32.

    Either operand may be complex, and the result then is. If both are, the product is made of four real ones, and has
    no `"exact"` contract.

        %y = kc.spmm %a, %x : (!kc.sparse<?x?xf64>, tensor<?xf64>) -> tensor<?xf64>
  }];
  let arguments = (ins Arg<KC_Sparse, "The sparse matrix. Each entry of a bare pattern is 1">:$matrix,
                       Arg<AnyRankedTensor, "[n], [n, d] or [n, heads, d], of `f64`, `f32`, `f16`, `bf16` or complex numbers">:$x,
                       KC_AccuracyOption:$accuracy, KC_Fp64Option:$fp64);
  let results = (outs Res<AnyRankedTensor, "", [KC_Element<"matrix", "matrix", ["complex<f64>", "complex<f32>"]>, KC_Element<"x">]>:$result);
  let hasVerifier = 1;
  let extraClassDeclaration = [{
    bool is_fp64();
    // Whether its `accuracy` or its `fp64` asks for anything but plain native FP64.
    bool is_emulated() {
      return getAccuracy() == Accuracy::kExact || (getFp64() && getFp64() != Fp64::kAuto && getFp64() != Fp64::kNative);
    }
  }];
}

def KCL_SpmvOp : KCL_FusedOp<"spmv", (ins StrAttr:$epilogue, KC_Accuracy:$accuracy, KC_Methods:$methods),
                             [KC_ReadsFormat]> {
  let writtenAs = "kc.spmm";
  let summary = "Multiplies a sparse matrix by each vector of x, and hands each sum to its epilogue";
}
